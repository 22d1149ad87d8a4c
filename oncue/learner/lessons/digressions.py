"""Long remarks that change nothing, put together from model-written phrases.

They have numbers, days, and words such as "all" and "forget", or those alone would come to mean a correction.
"""

from random import Random


def phrases(text: str) -> list[str]:
    return [" ".join(phrase.split()) for phrase in text.split("|")]


_LEADS = phrases("""|||||||By the way,|Anyway,|Honestly,|Just so you know,|Oh and|Funny story,|For what it's worth,|
    Not that it matters, but|To be fair,|Also|Sorry,|Actually,|You won't believe it, but|Off topic, but|I mean,""")
_PEOPLE = phrases("""my sister|my husband|our neighbour|my boss|a friend of mine|my mum|my son|the owner|my colleague|
    my wife|our plumber|the whole family|everyone at work|my doctor|the man next door|my daughter|my roommate|nobody""")
_DEEDS = phrases("""has been ill all week|turned {n} last month|paid ${n} for parking|just moved to the coast|
    forgot the keys again|doesn't like any of this|wants to leave early|is running {n} km on {day}|never stops talking|
    had the same thing happen {n} years ago|told me not to worry|spent the entire weekend painting|is getting married|
    keeps asking me what I'm typing|lost a full day to the traffic|came over on {day} with {n} boxes|says hello|
    cancelled our dinner at the last minute|changed jobs twice this year|dropped a cup of tea on the sofa|
    thinks I spend too much time online|can't get by without coffee|got {n} percent in an exam|is asleep upstairs""")
_REMARKS = phrases("""it has rained here for {n} days|I've been a customer for {n} years|I was on hold for {n} minutes|
    the kids are off school and the house is a total mess|I don't usually write to anyone about these things|
    my train is {n} minutes late again|I skipped lunch and it shows|builders have left dust on everything|
    I always forget my passwords|this has been the longest week of my life|the dog barks at every single car|
    your people have always been kind to me|I'm typing this on my phone with {n}% battery|I have a meeting at {n}|
    we got back from holiday on {day} and I still haven't unpacked|everything costs so much more than it used to|
    I read all the reviews and they were mostly good|I'm not very good with technology|the heating broke last night|
    I never know who to ask|I was up until {n} with the baby|the new website looks a lot nicer than the old one|
    I hope your day is going better than mine|there were {n} people ahead of me at the post office|
    I should have done this ages ago|the match last night was unbelievable|I can't wait for the summer|
    I know none of this is your fault|my internet keeps cutting out|I don't mean to go on about it|
    we had to wait {n} weeks for the builders|the garden is full of leaves|I had to stop and answer the door""")
_LINKS = [". ", ". ", ". ", ", and ", ", but ", " and ", "! ", ", ", "... ", " - ", ", so ", " because "]
_DAYS = phrases("Monday|Tuesday|Friday|Saturday|Sunday|the 3rd|the 21st")


def digression(rng: Random) -> str:
    text = rng.choice(_LEADS)
    for number in range(rng.choice([1, 2, 3, 4, 6, 9])):
        clause = rng.choice([rng.choice(_REMARKS), f"{rng.choice(_PEOPLE)} {rng.choice(_DEEDS)}"])
        clause = clause.format(n=rng.randint(2, rng.choice([12, 90])), day=rng.choice(_DAYS))
        link = rng.choice(_LINKS) if number else " "
        text += link + (clause[0].upper() + clause[1:] if link in (". ", "! ") else clause)
    return text + rng.choice(["", ".", ".", "!", " lol", ", sorry"])
