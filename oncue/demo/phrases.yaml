# Model-written phrases for the shop's example conversations. (a|b) picks one, and [a] is optional.
# A request may give none, some or all of its arguments; {order} stands for a mention of the order.
requests:
  track_order:
    - "(where is|where's|wheres|where on earth is|whereabouts is|where the heck is) {order}[ now| right now| at| got to][?]"
    - "(can|could|would|will) (you|u|someone) (track|check on|look up|locate|find out about|check the status of|trace|chase|chase up|look into|find) {order}[ for me][?]"
    - "(track|check|status of|status|tracking for|tracking|any update on|any news on|update on|eta on|eta for|progress on|any word on|any movement on|latest on|tracking info for) {order}[ please|?]"
    - "(has|did) {order} (shipped|ship|been sent|gone out|left the warehouse|been dispatched|been posted|go out|moved|left the depot|been packed|got lost)[ yet][?]"
    - "(when|what day|how soon|roughly when) (will|does|should|might) {order} (arrive|get here|come|show up|be delivered|turn up|land|ship|reach me)[?]"
    - "{order} (hasn't arrived|still isn't here|hasn't shown up|is late|is taking ages|never turned up|is overdue|seems stuck|was due days ago|has gone missing)(. Where is it?|, what's going on?|, any idea where it is?|, can you check?|. What's the hold up?|, is it lost?|)"
    - "(I'd like to know|I want to know|just wondering|tell me|curious|let me know|can you see|I was wondering|do you know) (what's happening with|how far along we are with|what happened to|what's become of|the whereabouts of|the status of|when to expect) {order}"
    - "(I'm|been|we're) [still ](waiting for|waiting on|expecting|looking out for) {order}[ for ages| all week|, nothing so far]"
    - "is {order} (on its way|on the way|out for delivery|coming today|shipped|in transit|close|still coming|with the courier|on the truck|nearly here|delayed)[ yet][?]"
    - "(I don't want to cancel|not after a refund|no need to change anything), (just tell me where|I only want to know where|just wondering where) {order} is"
    - "(no sign of|haven't seen|still no|haven't received|heard nothing about|didn't get a shipping email for) {order}[ yet][, can you look?|. Any clue?]"
    - "(checking in on|following up on|chasing|enquiring about|asking about|just checking on) {order}"
    - "{order} (status|tracking|eta|where|update|any news)[?| please]"
    - "(how long until|how much longer for|how long till I get|what's the deal with|what's up with|how's it going with|what stage is) {order}[?]"
    - "(have you|did you guys|have they|did anyone) (sent|shipped|posted|dispatched|send|mail) {order}[ yet| out][?]"
    - "(the tracking link|the tracking page|the app) (for|on) {order} (is dead|shows nothing|hasn't updated|just says label created)[, where is it?]"
  find_orders:
    - "(I don't know|I lost|I forgot|I can't find|no idea about|I don't have|can't remember|I deleted the email with|I never got) (my|the) order (number|id|numbers|reference)[, my email is {email}|. I used {email}|, try {email}|, can you search by email?]"
    - "(list|show|show me|find|look up|pull up|can you find|can I see|bring up|search for|dig out|get|I need|give me) (my orders|all my orders|my purchases|my order history|what I bought|my past orders|everything I've ordered|my previous purchases|a list of my orders|my recent orders|my order numbers)[ under {email}|, {email}| for {email}|. Email is {email}|: {email}]"
    - "(what|which|how many) (orders|purchases) (do I have|are there|have I placed|are on my account|are on file|have I made|do you have for me)[ under {email}| for {email}][?]"
    - "(what have I ordered|what did I buy|what did I order|remind me what I bought|I forget what I got|what was it I ordered)[ recently| from you| last month| this year]?[ {email}| I'm {email}| My login is {email}| It'd be under {email}]"
    - "(anything|any orders|are there orders|do you see anything|what's|what comes up|is there any purchase|what have you got) (under|for|from|placed with|linked to|on file for|against|tied to) {email}[?]"
    - "(my email is|I'm|this is|account|I signed up with|my account's under) {email}(,|.| -) (what have I bought|show my orders|which orders do I have|can you list my purchases|order history please|find my stuff)"
    - "{email} (orders|order history|purchases|past orders|purchase history|my orders)[?| please]"
    - "(can you|could you|please) (check|search|look at|look through|open) (my account|the account|my history)[ for orders][ {email}|, it's {email}]"
    - "(did|has) my (order|purchase|checkout) (go through|even gone through|register)? (I got no confirmation|No email came|I have no number)[, I used {email}|. Try {email}]"
    - "(I need|I'm after|I'd like) (a record|a rundown|a summary|an overview) of (what I've bought|my orders|my spending with you)[, {email}]"
  check_stock:
    - "(do you have|have you got|got|do you sell|do you still carry|do u have|you got|do you stock|do you guys do|y'all have) [any |the |a |more ]{product}[ in stock| left| available| in| at the moment| right now| for sale][?]"
    - "(is|are) [the |your |that ]{product} (in stock|available|back in stock|sold out|still available|back|back in|in|out of stock|restocked|all gone|on the shelves|for sale)[ yet| again| now][?]"
    - "how many {product} (do you have|are left|are in stock|are there|have you got|can I get|remain)[?]"
    - "(check|can you check|what's|tell me|how's|look up) [the ](stock|availability|inventory|stock level|supply) (for|of|on) [the ]{product}"
    - "(I'm looking for|I want to buy|I'd like to get|thinking of buying|I need|I'm after|my son wants|in the market for|I've had my eye on|hoping to order) [a |the |some |a new ]{product}(, any left?|. Do you have it?|, is it available?| if you have one|. Got any?|, are there any in?|. Can I get one?|)"
    - "(can you check|I'd like to know|want to see|could you tell me|I need to find out) (if|whether) (something|an item|a product|a thing I want|one of your products) is (in stock|available|sold out|back)"
    - "(stock check|availability question|is it in stock|I have a stock question|need to check stock on something|are things back in stock)[ please|?]"
    - "{product} (in stock|available|stock|back yet|availability|any left|sold out|still around|restock)[?|??]"
    - "(any|any more|any chance of a|any luck with the|when will you restock the|did you get more|have you run out of) {product}[?]"
    - "(can I|could I|is it possible to|am I able to) (buy|order|get|purchase|pick up) (a|the|two|another) {product}[ today| from you][?]"
    - "(the site|your page|the app) (says|said|showed) [the ]{product} (was sold out|is unavailable|is low)(, still true?|. Is that right?|, any now?)"
    - "(wondering if|checking whether|do you know if|let me know if) (you have|you've got|there are|you still do) [any |the ]{product}[ left| in]"
  refund_order:
    - "(I want|I'd like|I need|can I get|could I have|give me|I demand|I expect|gimme|I'm owed|requesting) (a refund|my money back|a full refund|to be refunded|to be reimbursed|my cash back|all my money back|the full amount back|repayment) (for|on) {order}"
    - "(please refund|refund|can you refund|could you reimburse me for|pay me back for|money back for|refund for|refund on|issue a refund for|process a refund on|reverse the charge for|return my payment for|fully refund) {order}"
    - "{order} {complaint}(,|.| so| and|!) (I want a refund|refund please|I'd like my money back|please refund it|I want the money returned|put the money back on my card|I want all of it back|pay me back|give me my money|I expect to be repaid|reimburse me|I'm not paying for that|money back please|refund the lot)"
    - "(I want|I'd like|can I get|I need|how about|gonna need|after|I'm here for) (a refund|my money back|reimbursing|my money|refunding)[, it {complaint}]"
    - "(refund|refund please|money back|refund me|full refund)[. It {complaint}]"
    - "{order} (refund|money back|needs refunding|should be refunded|refund request)"
    - "(I'd like to|I want to|I'm going to|can I) (return|send back) {order} (for a refund|and get my money back|and be repaid)"
    - "(refund|please refund|can you refund|give me back|reimburse me|I want back|credit me|send back|pay back|return) {amount} (on|for|from|against|off) {order}"
    - "(I'd like|can I get|I want|just|how about|could you do|I'd settle for) (a partial refund of {amount}|{amount} back|{amount} refunded|a {amount} refund|{amount} off|{amount} credited)[ on {order}| for {order}][ for the trouble| for the damage]"
    - "{order} {flaw}(,|.| so) ({amount} back would be fair|can you refund {amount}?|refund me {amount}|you owe me {amount}|I'd take {amount} back|knock {amount} off|please send {amount} back to my card|I'll keep it for {amount} back|I only want the {amount} difference)"
    - "(you overcharged me|I was overcharged|I was billed an extra|you took an extra|my coupon should have saved me|I paid an extra) {amount} (on|for) {order}(, please refund that|. I'd like it back|, can I have that back?)"
    - "(refund|reimburse|give back|I want back|please return) the {amount} (shipping|delivery fee|postage|gift wrap|surcharge|tax)[ on {order}| for {order}]"
    - "(I paid {price} for|I spent {price} on) {order} and it {complaint}(, refund it all|. I want a full refund|, I want everything back)"
    - "{order} (cost|was) {price} (but|and) it {flaw}(, just refund {amount}|. {amount} back and we're even|, I'd like {amount} of that back)"
    - "(don't cancel it|don't replace it|no exchange|I don't want store credit|not a replacement), (just refund|I want my money back for|only refund) {order}"
  cancel_order:
    - "(cancel|please cancel|can you cancel|I want to cancel|I need to cancel|I'd like to cancel|cancel|kindly cancel|wanna cancel|go ahead and cancel) {order}"
    - "[please |can you |I need to |just ](stop|call off|kill|void|scrap|bin|axe|drop|ditch|delete|withdraw|undo|nix|remove|abort|pull|scratch|revoke|get rid of|terminate) {order}[ before it ships]"
    - "(I don't want|I no longer need|I don't need|we won't be needing|I've gone off|no longer want|I can't afford) {order}[ any more| anymore| after all| now][, cancel it|. Please cancel|, stop it|, call it off]"
    - "(I placed|I made|my kid placed|I submitted|somebody put in) {order} by (mistake|accident)(, can you cancel it?|. Please stop it|, undo it please|, get rid of it|. Can you take it off?|)"
    - "(don't|do not|please don't|no need to|don't bother to) (send|ship|process|deliver|post) {order}[ at all][, I found it cheaper|, I changed my mind|, I don't want it]"
    - "(I changed my mind about|having second thoughts about|I regret|I've decided against|I'm backing out of) {order}(, cancel it|. Please cancel|, call it off|, can it be stopped?|)"
    - "{order} (needs to be|should be|has to be|can be|must be) (cancelled|canceled|stopped|voided|scrapped|called off)"
    - "{order} (cancel|cancellation|needs cancelling|cancel it|- cancel|was a mistake, cancel)"
    - "(is it too late to|can I still|am I in time to|any way to|is it possible to) (cancel|stop|back out of|call off) {order}?[ If so, please do| I'd like to]"
    - "(I want to|I'd like to|I need to|can I|let's|I have to) (cancel|call it all off|back out|cancel my purchase|cancel everything|pull out of a purchase|undo my purchase|make a cancellation)"
    - "(I ordered twice|it went through twice|I've got a duplicate|double order)(,|.) (keep {other} and cancel|leave {other} but stop|{other} is fine, cancel) {order}"
    - "(cancel|stop|drop) {order}(, not| but keep|, I still want|. Leave) {other}"
    - "(I bought one locally|got one as a gift|found a better price|I picked the wrong size|money's tight|the trip is off)(, so|,|.) (cancel|please stop|forget|I won't need|scrap) {order}"
  change_address:
    - "(change|update|fix|can you change|I need to change|please correct|switch|amend|edit|set) the [delivery |shipping ](address|address|destination|addr) (on|for|of) {order}[ to {address}|: {address}|, it should be {address}]"
    - "(send|ship|deliver|redirect|can you send|please reroute|forward|divert|post|mail|could you get|have them take|drop) {order} to [my office, |my mum's: |my new place, |work at ]{address}[ instead| please| rather than my home]"
    - "(I moved|I've moved|we're moving|I gave the wrong address|wrong address|I typed the old address|I'm staying with a friend|the address is out of date|just relocated)(,|.| and| so) {order} (should go|needs to go|has to be sent|must come) (to {address}|to {address}|somewhere else|to my new place|elsewhere)"
    - "(my new address is|new address:|I now live at|correct address is|I'm now at|we live at) {address}(, that's for|. Please update|, use it for|. Send) {order}"
    - "(I need|I want|I'd like|how do I get you|is it possible|need) to (change|update|fix|correct) (my|the) [delivery |shipping ](address|addy|location)"
    - "{order} is (going|headed|being sent|addressed) to (the wrong place|my old flat|my old address|the wrong house|my parents by mistake|a place I've left)[, it should be {address}|. Make it {address}]"
    - "(can|could) {order} (go|be sent|be delivered|be shipped|come|be redirected) (to {address}|to {address}|to a different address|somewhere else|to my work)[ instead][?]"
    - "{order} (needs|wants) (rerouting|a new address|an address change|forwarding|sending elsewhere|diverting)[, {address}|: {address}]"
    - "(new address|address change|different address|new delivery address|correct addy|address update|updated shipping details) (for|on) {order}[: {address}| is {address}|, {address}| - {address}]"
    - "(I put|I entered|checkout used|the site saved|I picked) (the wrong street|my old address|the wrong house number|someone else's address|the billing address|the wrong postcode) (on|for) {order}[, should be {address}]"
    - "{order} (to|ship to|send to|new address) {address}"
    - "(use|put) {address} (for|on|as the address for) {order}"
  reschedule_delivery:
    - "[can you |please |could I |I need to ](reschedule|move|postpone|push|delay|change the delivery date of|shift|push back|put off|rebook|rearrange|bump|bring forward|hold) [the delivery of |delivery for ]{order}[ to {day}| to {day} please| until {day}| till {day}| for {day}]"
    - "(can|could|would) {order} (come|arrive|be delivered|get here|be dropped off|show up|be brought) ({day}|on {day}|{day}|another day|later|on a different date)[ instead][?]"
    - "(deliver|bring|please deliver|drop off|can you bring|send|I want|I'd like|schedule) {order} [on |for ]{day}[ instead]"
    - "{absence}(,|.| so) (can you bring|please bring|deliver|could the driver bring|let's do|I'd need) {order} ({day}|on {day}|some other day|a different day|another time)"
    - "(I need|I want|I'd like|can I get|is there) (to change the delivery date|to reschedule my delivery|a different delivery day|a new delivery slot|a later delivery|another date|to move the drop-off)[ for {order}]"
    - "{day} (works better|would suit me better|is better|is the only day I'm in|would be ideal) for {order}"
    - "{absence} when {order} (comes|is due|arrives|gets here)(, can we change the day?|. Can it come later?|, could I choose a new date?|, make it {day}|. How about {day}?)"
    - "{absence}(,|.) (can I choose a different day|can we move the delivery|could it come another time|can the courier come back later|I need to change the date)[?]"
    - "(new delivery date|delivery day|change of date|redelivery|new date) (for|on) {order}[: {day}|, {day}| is {day}]"
    - "(don't deliver|do not bring|please don't drop off) {order} (until|before|till) {day}"
    - "(the delivery day|the date|that slot|the day you gave me) (for|on) {order} (doesn't work|is no good|clashes with work|won't do)[, {day} instead?|. Try {day}]"
    - "(have|get|set|book) {order} (delivered|to arrive|dropped round|brought over) [on ]{day}"
  request_callback:
    - "(call|ring|phone|please call|can someone call|have someone ring|could somebody phone|can a person call|telephone|get a manager to call|just ring|can you guys call) me[ back][ on {phone}| at {phone}|, {phone}| {phone}]"
    - "(I want|I'd like|I need|I'd prefer|I would rather like) (to talk to|to speak to|to speak with|a word with|to chat on the phone with|a call from) (a human|a person|a real person|someone|a manager|an agent|a supervisor|customer service|an actual human being|your staff)[, my number is {phone}|. I'm on {phone}|, {phone}]"
    - "(can I get|I'd like|request|book me|arrange|schedule|set up|put me down for|I need) a (callback|call back|phone call|call|quick call)[ on {phone}| to {phone}|: {phone}]"
    - "(my number is|you can reach me at|I'm on|here's my cell:|my mobile is|number's) {phone}(, please call|. Have someone get in touch|, give me a ring|, someone call me|. Ring any time|, I'll wait for your call)"
    - "(this is easier by phone|get me a human|enough of the bot|I hate typing|it's too complicated for chat|can we do this by phone|real person please|operator|I'm done with this chat thing)[, {phone}|, call {phone}|. Ring {phone}]"
    - "{phone}[,| -] (call me|ring me please|call back|callback|phone me when you can|give me a buzz|that's my number, call)"
    - "[can you |please ](give me|give us) a (call|ring|buzz|shout|bell|tinkle)[ on {phone}| at {phone}]"
    - "(have|get|ask|could you ask) (someone|somebody|a rep|one of your team|support|a colleague) [to ](contact|reach|call|dial|get back to|phone) me[ by phone][ on {phone}| at {phone}]"
    - "(is there anyone I can|can I|could I please|who can I) (talk to|speak to|speak with) (on the phone|by telephone|in person, by phone)?[ I'm at {phone}]"
    - "(callback|call back|phone call|call me)[ please| needed| request][ {phone}]"
# What a customer says on switching to another request for the same order.
switches:
  track_order: ["just tell me where it is", "where is it now?", "only track it", "can you check its status first", "has it shipped?", "I just want to know when it's coming"]
  refund_order: ["just refund it", "I'd rather have my money back", "give me a refund instead", "refund the whole thing", "make it a refund"]
  cancel_order: ["just cancel it", "cancel it instead", "cancel the whole thing", "I don't want it at all, cancel the order", "stop the order altogether"]
  change_address: ["send it to {address} instead", "just change the address to {address}", "can it go to {address}?", "send it somewhere else"]
  reschedule_delivery: ["deliver it {day} instead", "just move it to {day}", "can it come {day}?", "just change the delivery day"]
second_thoughts: ["actually", "Actually no,", "wait, don't.", "hmm no,", "On second thought,", "you know what,", "no wait,", "scratch that,", "forget that,", "never mind that.", "Changed my mind,", "hold on, don't do that,", "no,", "or better,", "nah"]
order:
  known: ["order {order_id}", "order {order_id}", "order {order_id}", "order #{order_id}", "{order_id}", "{order_id}", "{order_id}", "#{order_id}", "my order {order_id}", "order number {order_id}", "order no. {order_id}", "my {product} (order {order_id})", "the {product}, order {order_id}", "my parcel {order_id}", "the {product} from {order_id}", "my {product} order, {order_id}", "purchase {order_id}", "package {order_id}", "my order ({order_id})"]
  vague: ["my order", "my order", "an order", "my package", "my parcel", "my {product}", "my last order", "the {product} I ordered", "my delivery", "my stuff", "the thing I bought", "my purchase", "the {product}", "my shipment", "what I ordered", "my things"]
  same: ["it", "it", "that order", "that one", "the order", "this one"]
  # An order's number, given apart from the request.
  before: ["Order {order_id}.", "{order_id} -", "re order {order_id}:", "About #{order_id},", "This is about order {order_id}.", "my order is {order_id},", "I ordered a {product}, number {order_id}."]
  after: ["Order {order_id}", "It's {order_id}", "(order {order_id})", "#{order_id}", "The number is {order_id}", "{order_id}", "ref {order_id}", "Order no {order_id}"]
complaint: ["arrived broken", "was damaged", "doesn't work", "was the wrong thing", "is faulty", "came in pieces", "never arrived", "is awful", "leaks", "stopped working after 2 days", "was smashed", "is nothing like the photo", "won't turn on", "fell apart", "smells of smoke", "was an empty box", "died on day 3", "is cracked", "is junk", "came soaked", "doesn't fit", "was dead on arrival"]
flaw: ["was scratched", "came late", "was missing a part", "was overcharged", "has a dent", "arrived 5 days late", "went on sale the day after", "has a small stain", "came without the cable", "was the wrong colour", "had 1 of 3 items missing", "is a bit scuffed"]
absence: ["I won't be home", "I'm away", "nobody's in", "I'm at work", "I'm on holiday", "I'll be out of town", "we're travelling", "I'm in hospital", "the office is shut", "I've got an appointment", "no one can sign for it", "I'm on night shifts", "I'll be out"]
answers:
  order_id: ["{order_id}", "{order_id}", "#{order_id}", "(it's|its|it is|that's|I think it's|should be|that'd be|looks like|pretty sure it's) {order_id}", "order [number |id |no |# ]{order_id}", "(sure|ok|one sec|hang on|found it|ah here|right|oh yeah|sorry)(,|...|) [it's ]{order_id}", "the (number|id|reference) is {order_id}[, thanks]", "(the email|my receipt|the confirmation|the label|the app) (says|shows|has) {order_id}", "{order_id} (I think|I believe|is the one|if that helps|from last week)"]
  email: ["{email}", "{email}", "(it's|its|my email is|try|I used|should be|probably|under|sure,) {email}[ I think]"]
  product: ["{product}", "the {product}", "(I'm after|looking for|I mean|it's|I want|oh,) (a|the) {product}", "[the ]{product} (please|mainly|if you have it)"]
  address: ["{address}", "{address}", "(it's|send it to|the new one is|new address is|use|I'm at|should be|make it) {address}[ please|. Thanks a lot|, cheers]"]
  day: ["{day}", "(how about|make it|let's say|maybe|can you do|I'm in|any time|ideally) {day}[?]", "{day} (works|is good|please|would be great|suits me|if possible|is fine)"]
  phone: ["{phone}", "{phone}", "(it's|my number is|call|use|reach me on|try|my cell is|best number is) {phone}[, any time|, after lunch| thanks]"]
stalling: ["hang on", "one sec", "let me find it", "hold on, let me check", "give me a minute", "um, where do I find that?", "just a moment", "brb, looking", "gotta dig through my emails", "wait"]
openers: ["Hi,", "hi", "Hello.", "Hey", "hey there,", "Good morning,", "Excuse me,", "ok so", "Hiya!", "Sorry to bother you, but", "um", "Quick one:", "Ugh.", "I've been a customer for 3 years and", "yo", "Dear team,", "Good evening.", "Right,", "omg", "so", "Howdy,", "look,", "URGENT:", "hello again,", "To whom it may concern,"]
later_openers: ["Also,", "also", "One more thing:", "And", "Oh and", "ok now", "Thanks.", "Great.", "In that case", "Hmm ok,"]
closers: [".", ".", "!", ", thanks", ". Thank you!", " pls", " please", " asap", "!!", ". Cheers", " thx", " lol", " ty", ". Much appreciated.", " :)", " if you can", ". Kind regards", " mate", "..."]
# Remarks around a request that change nothing about it.
asides:
  - "it's (a gift|a present|a surprise|meant) for my (dad|wife|nephew|boss|neighbour|grandson|best friend|daughter)[, who is turning 40| and the party is soon]"
  - "(my cat|the dog|my toddler|my flatmate|my teenager) (knocked the old one over|chewed the last one|was playing with my laptop|keeps asking about it)"
  - "(long story|don't ask|my fault entirely|silly me|this is embarrassing|what a week|no big deal|not your fault|bit of a mess here)"
  - "this is the (2nd|third|4th) time I've (asked|written|tried)"
  - "I've been (waiting|trying|on this site|sitting here) for (20 minutes|2 hours|10 days|3 weeks|ages|an eternity)"
  - "(I'm|I am) (on the bus|at work|in a rush|typing with one hand|new to this|not good with computers|74 years old|really annoyed|half asleep|about to board a plane)"
  - "(love your shop|you guys are usually great|never had trouble before|first time ordering here|big fan of the {thing}|the {thing} I got last year is still going strong)"
  - "(hope you're well|hope you can help|sorry for the hassle|apologies for the typos|thanks in advance|appreciate it|no rush|it's fairly urgent)"
  - "(the website keeps crashing|your app logged me out|the help page was useless|I couldn't find a button for it|my wifi is terrible)"
  - "(we have 3 kids|I work 12 hour shifts|I live on the 5th floor|the wedding is in 6 weeks|I start a new job soon|we're renovating|I've just had a baby|exams are coming up)"
  - "(my partner|my mother|my accountant|a friend|my landlord) (told me to ask|is nagging me|said you could help|is not happy|thinks I'm mad)"
  - "(honestly|seriously|frankly) (this is ridiculous|I'm losing patience|I expected better|I'm a bit worried|it's been a nightmare)"
  - "(it's pouring here|it's been one of those days|the kids are screaming|my battery is at 4%|I only have 5 minutes)"
small_talk:
  - "(hi|hello|hey|good evening|anyone there?|hi there|help|test|morning!|heya|hello??|you there|good day|sup)"
  - "(I have a question|I need some help|can you help me|I have a problem|something's wrong|quick question|need a hand)[ with my order| with a purchase]"
  - "what (is|'s) your (refund|return|cancellation|shipping|privacy) policy?"
  - "how (long do refunds take|do returns work|much is shipping|does cancelling work|do I pay)[ in general]?"
  - "(do you ship to Canada|are you a bot|what are your opening hours|who am I talking to|what can you do|do you take PayPal)[?]"
  - "(I love my|really happy with the|my sister recommended your) {product}[, no complaints| :)]"
  - "order {order_id} (arrived today, all good|came early, thank you|is perfect)[, no refund needed]"
  - "(I don't want a refund|I'm not cancelling anything|no need to call me|the address is fine)[, just saying hi|, just browsing]"
  - "(if I ever|suppose I) wanted (a refund|to cancel), (would that be possible|is there a fee)?"
  - "(what's the weather like|tell me a joke|lol|asdf|hmm|how are you)[?]"
agree: ["yes", "yes", "Yes", "Yes please", "yep", "ok", "Sure", "yeah go ahead", "Go ahead", "correct", "y", "Yes, thanks", "do it"]
refuse: ["no", "No thanks", "nope", "no, leave it", "Not yet", "actually no, I'll keep it", "wait, let me think about it", "no don't", "never mind"]
farewells: ["thanks", "Thank you!", "great, bye", "that's all", "ok", "cheers", "perfect", "no that's it, thanks"]
# A value that is put right at once, in the same message or the next.
slips: ["{wrong}, sorry, {right}", "{wrong} - no wait, {right}", "{wrong}... I mean {right}", "{right} (not {wrong})", "{wrong}, oops that's the old one, {right}"]
corrections: ["(oops|sorry|wait|ugh|no|hmm|ah|hang on)[,] (I meant|it's|make it|should be|use|try|let's say|it's actually|better do) {right}", "{aside}, (make it|use|so|can we do|better go with) {right}[ instead|?]", "(typo|wrong one|I misread|got that backwards|just checked|my mistake|that won't work|no good)(,|.) [it's |should be |it was |use ]{right}", "*{right}", "(no|actually|or)[,] {right}[?]"]
in_full: ["[actually|no,|wait,|on second thought,|hmm,|you know what,] (make it|refund|I want|just do|give me|let's do) (all of it|the whole thing|the full amount|everything|the lot|a full refund|the entire order|the total)[ instead| back| please]"]
products: [kettle, desk lamp, backpack, headphones, yoga mat, coffee grinder, toaster, rain jacket, blender, water bottle, umbrella, running shoes, keyboard, tent, mugs, pillow, bike lock, frying pan, phone case, wool socks, speaker, notebook, garden hose, scarf, monitor stand, candles, teapot, office chair, sunglasses, power bank, air fryer, duvet, dog bed, chess set, hair dryer, lunch box, drill, bath towels, rice cooker, sleeping bag, wall clock, earbuds, cutting board, skateboard, thermos, doormat, dumbbells, fan, mirror, suitcase]
names: [alder, birch, castle, dale, elm, fox, grove, harbour, ivy, juniper, king, lake, maple, north, oak, park, queen, river, station, thorn, union, victoria, willow, york, baker, church, garcia, okafor, lindqvist, tanaka, main, high, mill, cedar, sunset, lincoln, abbey, meadow, bridge, chestnut, jefferson, kingsway, nguyen, patel, rossi, schmidt, anna, joe, fatima, chen, dmitri, olu, marta, ravi, beth, hillcrest, wharf, canal, primrose, madison]
streets: [Street, St, Road, Rd, Ave, Avenue, Lane, Drive, Dr, Close, Way, Court, Crescent, Blvd, Terrace, Place, Gardens, Row]
towns: [Leeds, Springfield, Austin TX, Dublin 8, Portland, Bristol BS1 4DJ, Denver CO 80202, Toronto, New Haven, Cork, "Boston, MA 02118", Manchester M14 5RT, Glasgow, San Diego, "Brooklyn, NY", London SE15 3AB, Cardiff, Melbourne VIC 3000, Seattle WA, Oxford, "Miami, FL 33130", Bath, Leicester LE2 1TE, Ottawa, St Albans, Phoenix AZ 85004, Auckland, "10115 Berlin", Sheffield, Omaha]
