# Model-written phrases for the shop's example conversations. (a|b) picks one, and [a] is optional.
# A request may give none, some or all of its arguments; {order} stands for a mention of the order.
requests:
  track_order:
    - "(where is|where's|wheres) {order}[ now| right now| at][?]"
    - "(can|could|would) you (track|check on|look up|locate|find out about|check the status of) {order}[ for me][?]"
    - "(track|check|status of|status|tracking for|any update on|any news on|update on|eta on) {order}[ please]"
    - "(has|did) {order} (shipped|ship|been sent|gone out|left the warehouse|been dispatched)[ yet][?]"
    - "when (will|does|should) {order} (arrive|get here|come|show up|be delivered)[?]"
    - "{order} (hasn't arrived|still isn't here|hasn't shown up|is late|is taking ages)(. Where is it?|, what's going on?|, any idea where it is?|, can you check?)"
    - "(I'd like to know|I want to know|just wondering|tell me|curious) (what's happening with|how far along we are with|what happened to) {order}"
    - "I'm still waiting (for|on) {order}"
    - "is {order} (on its way|on the way|out for delivery|coming today|shipped)[?]"
    - "I don't want to cancel, (just tell me where|I only want to know where) {order} is"
  find_orders:
    - "(I don't know|I lost|I forgot|I can't find|no idea about|I don't have) (my|the) order (number|id)[, my email is {email}|. I used {email}|, try {email}]"
    - "(list|show|show me|find|look up|pull up|can you find|can I see) (my orders|all my orders|my purchases|my order history|what I bought)[ under {email}|, {email}| for {email}|. Email is {email}]"
    - "(what|which) orders (do I have|are there|have I placed|are on my account)[ under {email}| for {email}][?]"
    - "what (have I|did I) (ordered|bought|order)[ recently]?[ {email}| I'm {email}]"
    - "(anything|any orders) (under|for|from|placed with) {email}[?]"
  check_stock:
    - "(do you have|have you got|got|do you sell|do you still carry|do u have) [any |the |a ]{product}[ in stock| left| available][?]"
    - "(is|are) [the ]{product} (in stock|available|back in stock|sold out|still available)[?]"
    - "how many {product} (do you have|are left|are in stock|are there)[?]"
    - "(check|can you check|what's|tell me) [the ](stock|availability|inventory) (for|of|on) [the ]{product}"
    - "(I'm looking for|I want to buy|I'd like to get|thinking of buying) [a |the |some ]{product}(, any left?|. Do you have it?|, is it available?| if you have one)"
    - "(can you check|I'd like to know|want to see) (if|whether) (something|an item|a product) is (in stock|available)"
  refund_order:
    - "(I want|I'd like|I need|can I get|could I have|give me|I demand|I expect) (a refund|my money back|a full refund|to be refunded|to be reimbursed) (for|on) {order}"
    - "(please refund|refund|can you refund|could you reimburse me for|pay me back for|money back for) {order}"
    - "{order} (arrived broken|was damaged|doesn't work|was the wrong thing|is faulty|came in pieces|never arrived|is awful|leaks)(, I want a refund|. Refund please|, I'd like my money back|, please refund it| and I want the money returned)"
    - "(I want|I'd like|can I get|I need) (a refund|my money back|reimbursing)"
    - "(I'd like to|I want to) (return|send back) {order} (for a refund|and get my money back)"
    - "(refund|please refund|can you refund|give me back|reimburse me|I want back|credit me) {amount} (on|for|from) {order}"
    - "(I'd like|can I get|I want|just) (a partial refund of {amount}|{amount} back|{amount} refunded)[ on {order}| for {order}]"
    - "{order} (was scratched|came late|was missing a part|was overcharged)(, {amount} back would be fair|. Can you refund {amount}?|, refund me {amount})"
    - "(I paid {price} for|I spent {price} on) {order} and (it broke|it's useless)(, refund it all|. I want a full refund)"
    - "don't (cancel|replace) it, just refund {order}"
  cancel_order:
    - "(cancel|please cancel|can you cancel|I want to cancel|I need to cancel|I'd like to cancel|could you stop|call off|kill|void|scrap) {order}"
    - "(I don't want|I no longer need|I don't need) {order} (any more|anymore|after all)[, cancel it|. Please cancel]"
    - "I (placed|made) {order} by (mistake|accident)(, can you cancel it?|. Please stop it|, undo it please)"
    - "(don't|do not|please don't) (send|ship) {order}[, I found it cheaper|, I changed my mind]"
    - "I changed my mind about {order}(, cancel it|. Please cancel)"
    - "{order} (needs to be|should be|has to be) (cancelled|canceled|stopped)"
    - "(is it too late to|can I still) cancel {order}? (If not, please do|I'd like to)"
  change_address:
    - "(change|update|fix|can you change|I need to change|please correct) the [delivery |shipping ]address (on|for|of) {order}[ to {address}|: {address}|, it should be {address}]"
    - "(send|ship|deliver|redirect|can you send|please reroute|forward) {order} to {address}[ instead| please]"
    - "(I moved|I've moved|we're moving|I gave the wrong address|wrong address)(,|.) {order} (should go|needs to go) (to {address}|somewhere else|to my new place)"
    - "(my new address is|new address:|I now live at) {address}(, that's for|. Please update|, use it for) {order}"
    - "(I need|I want|I'd like) to (change|update) my [delivery |shipping ]address"
    - "{order} is going to (the wrong place|my old flat|my old address)[, it should be {address}]"
  reschedule_delivery:
    - "(reschedule|move|can you move|postpone|push|delay|change the delivery date of|please shift) {order}[ to {day}| to {day} please| until {day}]"
    - "(can|could) {order} (come|arrive|be delivered|get here) ({day}|on {day}|another day|later)[ instead][?]"
    - "(deliver|bring|please deliver) {order} [on ]{day}[ instead]"
    - "(I won't be home|I'm away|nobody's in|I'm at work that day|I'm on holiday)(,|.) (can you bring|please bring|deliver) {order} ({day}|on {day}|some other day|a different day)"
    - "(I need|I want|I'd like) (to change the delivery date|to reschedule my delivery|a different delivery day)[ for {order}]"
    - "{day} (works better|would suit me better|is better) for {order}"
  request_callback:
    - "(call|ring|phone|please call|can someone call|have someone ring) me[ back][ on {phone}| at {phone}|, {phone}]"
    - "(I want|I'd like|I need|can I|let me) (to talk to|to speak to|speak with|talk to) (a human|a person|a real person|someone|a manager|an agent)[, my number is {phone}|. I'm on {phone}]"
    - "(can I get|I'd like|request|book me|arrange) a (callback|call back|phone call)[ on {phone}| to {phone}]"
    - "(my number is|you can reach me at|I'm on) {phone}(, please call|. Have someone get in touch|, give me a ring)"
    - "(this is easier by phone|get me a human|enough of the bot)[, {phone}|, call {phone}]"
order:
  known: ["order {order_id}", "order {order_id}", "order #{order_id}", "{order_id}", "#{order_id}", "my order {order_id}", "order number {order_id}", "order no. {order_id}", "my {product} (order {order_id})", "the {product}, order {order_id}", "my parcel {order_id}"]
  vague: ["my order", "my order", "an order", "my package", "my parcel", "my {product}", "my last order", "the {product} I ordered", "my delivery"]
  same: ["it", "it", "that order", "that one", "the order", "this one"]
answers:
  order_id: ["{order_id}", "{order_id}", "#{order_id}", "(it's|its|it is|that's|I think it's|should be) {order_id}", "order [number |id |no ]{order_id}", "(sure|ok|one sec|hang on)(,|...) {order_id}", "the number is {order_id}[, thanks]"]
  email: ["{email}", "(it's|its|my email is|try|I used) {email}"]
  product: ["{product}", "the {product}", "(I'm after|looking for|I mean) (a|the) {product}"]
  address: ["{address}", "(it's|send it to|the new one is|new address is) {address}[ please]"]
  day: ["{day}", "(how about|make it|let's say|maybe) {day}[?]", "{day} (works|is good|please|would be great)"]
  phone: ["{phone}", "(it's|my number is|call|use|reach me on) {phone}"]
openers: ["Hi,", "hi", "Hello.", "Hey", "hey there,", "Good morning,", "Excuse me,", "ok so", "Hiya!", "Sorry to bother you, but", "um", "Quick one:", "Ugh.", "I've been a customer for 3 years and", "yo"]
later_openers: ["Also,", "also", "One more thing:", "And", "Oh and", "ok now", "Thanks.", "Great.", "In that case", "Hmm ok,"]
closers: [".", ".", "!", ", thanks", ". Thank you!", " pls", " please", " asap", "!!", ". Cheers", " thx"]
small_talk:
  - "(hi|hello|hey|good evening|anyone there?|hi there|help|test|morning!)"
  - "(I have a question|I need some help|can you help me|I have a problem|something's wrong)[ with my order| with a purchase]"
  - "what (is|'s) your (refund|return|cancellation|shipping|privacy) policy?"
  - "how (long do refunds take|do returns work|much is shipping|does cancelling work|do I pay)[ in general]?"
  - "(do you ship to Canada|are you a bot|what are your opening hours|who am I talking to|what can you do|do you take PayPal)[?]"
  - "(I love my|really happy with the|my sister recommended your) {product}[, no complaints| :)]"
  - "order {order_id} (arrived today, all good|came early, thank you|is perfect)[, no refund needed]"
  - "(I don't want a refund|I'm not cancelling anything|no need to call me|the address is fine)[, just saying hi|, just browsing]"
  - "(if I ever|suppose I) wanted (a refund|to cancel), (would that be possible|is there a fee)?"
  - "(what's the weather like|tell me a joke|lol|asdf|hmm|how are you)[?]"
agree: ["yes", "yes", "Yes please", "yep", "ok", "Sure", "yeah go ahead", "Go ahead", "correct", "y", "Yes, thanks", "do it"]
refuse: ["no", "No thanks", "nope", "no, leave it", "Not yet", "actually no, I'll keep it", "wait, let me think about it", "no don't", "never mind"]
farewells: ["thanks", "Thank you!", "great, bye", "that's all", "ok", "cheers", "perfect", "no that's it, thanks"]
products: [kettle, desk lamp, backpack, headphones, yoga mat, coffee grinder, toaster, rain jacket, blender, water bottle, umbrella, running shoes, keyboard, tent, mugs, pillow, bike lock, frying pan, phone case, wool socks, speaker, notebook, garden hose, scarf, monitor stand, candles, teapot, office chair, sunglasses, power bank]
names: [alder, birch, castle, dale, elm, fox, grove, harbour, ivy, juniper, king, lake, maple, north, oak, park, queen, river, station, thorn, union, victoria, willow, york, baker, church, garcia, okafor, lindqvist, tanaka]
towns: [Leeds, Springfield, Austin TX, Dublin 8, Portland, Bristol BS1 4DJ, Denver CO 80202, Toronto, New Haven, Cork]
