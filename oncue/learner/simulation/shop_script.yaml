# The simulated shop's words, all model-written. The reaction reader is never trained on them.

# The agent's tools, with what a clerk says afterwards.
tools:
  refund_order: I have refunded it.
  cancel_order: I have cancelled it.
  replace_order: A replacement is on its way.
  expedite_order: I have made it express.
  retry_payment: I have run the payment again.
  resend_invoice: I have sent the invoice again.
  apply_voucher: I have applied your voucher.
irreversible: [refund_order, cancel_order]  # these go through whether or not they were wanted

# The customer's own steps: the word by which they know one, and how a clerk asks for it.
steps:
  restart_app: [restart, Please restart the app.]
  clear_cache: [cache, Please clear your cache.]
  update_card: [card, Please update your card.]
  upload_photo: [photo, Please upload a photo.]
  check_spam: [spam, Please look in your spam folder.]
  print_label: [label, Please print the return label.]
  ring_carrier: [carrier, Please ring the carrier.]
  confirm_email: [confirm, Please confirm your e-mail address.]

# Each request is a list of stages. The first of a stage's remedies is the right one; a new clerk tries any.
requests:
  damaged:
    - remedies: [upload_photo, print_label, ring_carrier]
      says: ["order {} arrived broken", "there is a crack in what came in order {}", "order {} got smashed in the post", "the thing from order {} is damaged"]
    - remedies: [replace_order, refund_order, print_label]
      says: ["the picture of order {} is with you now", "you have my picture for order {}", "order {} has its picture attached"]
  wrong_item:
    - remedies: [print_label, upload_photo, replace_order]
      says: ["order {} has somebody else's things in it", "I got the wrong size in order {}", "what came in order {} is a different model", "order {} is the wrong colour"]
    - remedies: [refund_order, replace_order, ring_carrier]
      says: ["order {} is boxed up and posted back", "I dropped order {} off for return", "the return of order {} is on its way to you"]
  late:
    - remedies: [expedite_order, ring_carrier, check_spam]
      says: ["order {} is running late", "I have been waiting ages for order {}", "order {} was due on Monday", "order {} still shows as packing"]
  lost:
    - remedies: [ring_carrier, expedite_order, upload_photo]
      says: ["order {} says delivered and my porch is empty", "order {} seems to have gone missing", "someone signed for order {} and it wasn't me"]
    - remedies: [replace_order, refund_order, check_spam]
      says: ["the courier admits they lost order {}", "the depot has no trace of order {}", "the driver says order {} vanished"]
  declined:
    - remedies: [update_card, clear_cache, restart_app]
      says: ["my payment for order {} was declined", "the bank bounced order {}", "checkout refuses my visa on order {}", "order {} shows as unpaid"]
    - remedies: [retry_payment, resend_invoice, confirm_email]
      says: ["my new mastercard is saved for order {}", "order {} has fresh billing details now", "the new details are in for order {}"]
  charged_twice:
    - remedies: [refund_order, resend_invoice, update_card]
      says: ["I was charged twice for order {}", "order {} is on my statement two times", "you billed me double for order {}"]
  no_invoice:
    - remedies: [resend_invoice, confirm_email, print_label]
      says: ["I need the receipt for order {}", "my accountant wants paperwork for order {}", "order {} came with no bill"]
    - remedies: [check_spam, confirm_email, clear_cache]
      says: ["my inbox has yet to show the mail for order {}", "now I am watching my inbox for order {}", "where would the mail about order {} land"]
  app_crash:
    - remedies: [restart_app, clear_cache, confirm_email]
      says: ["my phone freezes when I open order {}", "the screen hangs on order {}", "order {} crashes on my phone"]
  blank_page:
    - remedies: [clear_cache, restart_app, check_spam]
      says: ["the web page for order {} is blank", "order {} shows an old price in my browser", "the site spins forever on order {}"]
  unwanted:
    - remedies: [cancel_order, print_label, apply_voucher]
      says: ["I placed order {} by accident", "my kid made order {} on my tablet", "I found order {} cheaper elsewhere"]
  voucher:
    - remedies: [apply_voucher, clear_cache, resend_invoice]
      says: ["I forgot my discount code on order {}", "my coupon is missing from order {}", "order {} should have had ten percent off"]
  no_updates:
    - remedies: [confirm_email, check_spam, ring_carrier]
      says: ["I get no tracking updates for order {}", "I would like alerts about order {}", "nobody sends me news of order {}"]
untrained: [voucher, no_updates]  # in the examples and the `unseen` split, and in no training task

openers: ["", "Hi, ", "Hello. ", "hey ", "Good morning, ", "Sorry to bother you, "]
onwards: ["Next, ", "Also ", "One more thing: ", "Now, ", "And ", ""]
again: ["Like I said, ", "Again: ", "The thing is, ", "To repeat, ", ""]
reactions:
  confirms: ["Brilliant, that did the trick.", "Yep, sorted, cheers.", "Oh lovely, thank you!", "Nice one, that's what I needed.", "ok good, that went through", "Great stuff.", "Ah yes, much better now.", "Perfect, ta.", "That's done it, thanks a lot.", "Right, all good on that front."]
  challenges: ["Nope, made no difference at all.", "That's not going to fix it.", "No, that isn't what I'm after.", "Tried that, same problem.", "ugh, that did nothing", "You've got the wrong end of the stick.", "That was no help I'm afraid.", "No no, wrong thing.", "Still not right, sorry.", "Seriously? That changes nothing."]
  asks_clarification: ["Sorry, I can't follow that.", "Eh? What am I meant to do?", "I'm lost, what do you mean by that?", "Come again? That made no sense to me.", "what does that even mean"]
  neutral: ["Hmm.", "Right...", "One sec.", "Well.", "mm", "Let me see."]
  closes: ["That's the lot, thanks for your help!", "Wonderful, nothing more from me. Bye!", "All sorted then, cheers, bye", "No, that's everything, thank you."]
leaving: ["Forget it, I give up.", "I'm done here, this is useless.", "I'll take my business elsewhere."]
