"""Corrections and call-offs, which logs rarely hold, synthesised for training. The phrases are model-written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from random import Random
from typing import Any

from oncue.agent import dates
from oncue.agent.clock import CLOCK
from oncue.agent.evidence import Evidence
from oncue.agent.prompt import words
from oncue.agent.slots import Slot, as_day
from oncue.core.values import leaves, parsed
from oncue.learner.lessons.digressions import digression, phrases
from oncue.learner.lessons.habits import Usage
from oncue.learner.lessons.renaming import Renamer
from oncue.learner.lessons.slips import as_typed

_ASIDES = phrases("Sorry,|Sorry!|Oh sorry,|Oops,|Whoops,|Oh,|Hmm,|Ah,|Ugh,|Um,|My bad,")
_OPENERS = _ASIDES + phrases("""||||Wait,|No wait,|Hold on,|Hang on,|Actually,|Actually|No,|No no,|Wait, sorry,|
    Sorry, actually|Oh wait,|You know what,|On second thought,""")
_ADMISSIONS = phrases("""||||||my mistake,|that's wrong.|I made a typo.|I mistyped that.|correction:|scratch that,|
    I gave you the wrong {name}.|I misread it.|that was the old one.|I got that wrong,|let me correct that:|typo,|
    I changed my mind,|ignore that,|wrong {name},|I was looking at the wrong one.|forget {old},|that isn't right,""")
_CORRECTIONS = phrases("""{new}|{new}|I meant {new}|I mean {new}|it's {new}|it is actually {new}|it should be {new}|
    make that {new}|make it {new}|change it to {new}|use {new} instead|{new} instead|*{new}|{new}, not {old}|
    not {old}, {new}|not {old} but {new}|it's {new}, not {old}|I meant {new}, not {old}|{new} rather than {old}|
    I said {old} but it is {new}|change {old} to {new}|{old} is wrong, it's {new}|{new} instead of {old}|
    the {name} is {new}|my {name} is {new}|my {name} is actually {new}|the correct {name} is {new}|
    the {name} should be {new}|please change the {name} to {new}|can you make the {name} {new}|{name}: {new}|
    the right one is {new}|{new} is the right one|{new} is the correct {name}|let's do {new}|I'd rather have {new}|
    it's under {new}|can we go with {new}|the {name} is {new}, not {old}|I need {new}|could you use {new}""")
_RETRACTIONS = phrases("""forget the {name}|no {name}|leave out the {name}|drop the {name}|remove the {name}|
    do it without the {name}|any {name} is fine|the {name} doesn't matter|I don't care about the {name}|
    take off the {name}|skip the {name}|same thing but no {name}|ignore the {name} I gave|don't set the {name}""")
_CALL_OFFS = phrases("""never mind|nevermind|forget it|forget about it|don't do that|do not do it|please don't|stop|
    cancel that|scratch that|scrap that|I changed my mind|I've changed my mind|don't bother|no need|leave it|skip it|
    I don't need that any more|I don't want that after all|I no longer want it|don't go ahead|do not proceed|
    let's not do this|hold off on that|call it off|disregard that|ignore my request|I'd rather not|not now|
    leave everything as it is|I take that back|please cancel that request|I don't want you to do anything|abort|
    I sorted it out myself|I'll do it another time|I don't want to continue|that won't be necessary|drop it|
    nvm|nm|forget that|it turned up|I figured it out|problem solved|it's taken care of|we can skip that|
    don't {tool}|please do not {tool}|no need to {tool}|I don't want you to {tool}|cancel the {noun}|
    forget the {noun}|I don't want the {noun} any more|don't touch the {noun}|never mind the {noun}|
    stop the {noun}|scrap the {noun}|no {noun} needed|no {noun} after all|skip the {noun}|I withdraw the {noun} request|
    you can close this|don't process it|don't put it through|I'd like to withdraw that|leave it as it was|do nothing|
    I'm going to pass|pull the request|undo that|there's no need for the {noun}|I've decided against it|
    I shouldn't have asked|pretend I never asked|let it be|no action needed|don't send it|we won't need the {noun}""")
_REASONS = phrases("""I found it|it works now|it's all sorted|I was wrong|I made a mistake|it was my own fault|
    we're happy as things are|I had another look and it's fine|I spoke too soon|false alarm|I misread the email|
    someone else already dealt with it|I asked at home and we'll leave it|it isn't worth the trouble|it just arrived|
    I was looking at the wrong thing|my plans have changed|I can live with it|it's grown on me|I've slept on it|
    everything is in order after all|I mixed it up with something else|there was no problem in the end|all good now""")
_ENDS_SOMETHING = re.compile(
    r"cancel|delete|remove|close|unsubscribe|stop|scrap|abort|drop|terminat|withdraw|revoke|deactivate|disable|suspend"
    r"|pause|discontinue|unenrol|\b(end|void|quit)\b"
)
_CANCELLING = re.compile(r"cancel|close|stop|scrap|call it off|abort|drop|want (the|that|it)|need that|\{noun")
_CLOSERS = [*phrases("|||.|.|.|!|, please|, sorry|. Thanks|. Sorry about that."), " please"]
_HARMLESS = phrases("""ok|thanks|Thank you!|no rush|No problem|take your time|yes, go ahead|Please go ahead.|
    sorry, I'm still here|Sorry for the wait|don't worry, I can wait|yes that's right|no, that's correct|
    I don't mind waiting|Did you get that?|how long will it take?|actually that's perfect|no changes|let me know|
    I hope that's all you need|Sorry, I'm a slow typist|please do|are you there?|No worries.|sounds good|
    I hate to bother you|thanks for bothering|I do need it|don't forget it|I never had this before|I won't leave|
    if it's no bother|please don't stop|oof|phew|haha|what a day|I need a coffee|nice weather today|so tired lol|
    this chat is neat|hope I wasn't rude|bear with me|you're a star|the week is dragging|it's freezing in here|hm|
    nearly lunchtime|what was that noise|I'm new to all this|have a good evening|cheers mate|is it Friday yet""")
_ACKNOWLEDGEMENTS = phrases("""Okay.|No problem.|Got it, thanks.|Sure.|Understood.|Alright, thanks for telling me.|
    Of course.|ok|That's fine.|Thanks for letting me know|Very well.""")


@dataclass(frozen=True)
class Correction:
    text: str
    value: Any


class SecondThoughts:
    def __init__(self, renamer: Renamer, usage: Mapping[tuple[str, str], Usage]) -> None:
        self._renamer, self._usage = renamer, usage

    def correction(self, slot: Slot, value: Any, evidence: Evidence, rng: Random) -> Correction | None:
        """The user replaces something that they said, which is this value or one part of it."""
        said = [(leaf, mention) for leaf in leaves(value) if (mention := slot.mention(leaf, evidence))]
        if not said:
            return None
        old, mention = rng.choice(said)
        new, spelling = self._alternative(slot, old, mention.spelling, evidence.today, rng)
        corrected = _replaced(value, old, new)
        if str(new).casefold() == str(old).casefold() or any(f.path for f in slot.tool.faults({slot.name: corrected})):
            return None
        name = words(slot.name) or [slot.name]
        template = " ".join(rng.choice(part) for part in (_OPENERS, _ADMISSIONS, _CORRECTIONS)) + rng.choice(_CLOSERS)
        fields = {"new": spelling, "old": mention.spelling, "name": " ".join(rng.choice([name, name, name[-1:]]))}
        return Correction(as_typed(_perhaps_in_chatter(template, rng), rng).format_map(fields), corrected)

    def retraction(self, slot: Slot, rng: Random) -> str:
        """The user takes back an optional value, and still wants the call."""
        template = f"{rng.choice(_OPENERS)} {rng.choice(_RETRACTIONS)}{rng.choice(_CLOSERS)}"
        return as_typed(_perhaps_in_chatter(template, rng), rng).format(name=" ".join(words(slot.name) or [slot.name]))

    def call_off(self, tool: str, rng: Random) -> str:
        name = words(tool) or [tool]
        # To a tool that cancels something, "cancel that" is the request and not its withdrawal.
        cancels = _ENDS_SOMETHING.search(" ".join(name))
        usable = [one for one in _CALL_OFFS if not (cancels and _CANCELLING.search(one))]
        usable = [one for one in usable if name[0] not in words(one)]  # likewise "undo that", to `undo_payment`
        parts = rng.sample(usable, rng.choice([1, 1, 1, 2, 2])) + rng.sample(_REASONS, rng.choice([0, 0, 1, 1, 2]))
        rng.shuffle(parts)
        template = f"{rng.choice(_OPENERS)} {rng.choice([', ', '. ']).join(parts)}{rng.choice(_CLOSERS)}"
        return as_typed(_perhaps_in_chatter(template, rng), rng).format(tool=" ".join(name), noun=rng.choice(name))

    def harmless(self, rng: Random) -> str:
        """It has the asides of a call-off too, or "sorry" alone would come to mean one."""
        aside, remark = rng.choice(_ASIDES), rng.choice(_HARMLESS)
        return as_typed(rng.choice([remark, f"{aside} {remark}", aside.removesuffix(",")]), rng)

    def digression(self, rng: Random) -> str:
        return as_typed(digression(rng), rng)

    def acknowledgement(self, rng: Random) -> str:
        return rng.choice(_ACKNOWLEDGEMENTS)

    def _alternative(self, slot: Slot, old: Any, spelling: str, today: date | None, rng: Random) -> tuple[Any, str]:
        if day := as_day(old):
            other = min(day, _LAST_DAY) + timedelta(rng.randint(1, 40))
            ordinal = dates.ordinal(other.day)
            near = ["tomorrow", f"{other:%A}", f"next {other:%A}", f"{other:%B} {other.day}", f"{other:%B} {ordinal}"]
            phrase = rng.choice([other.isoformat(), f"{other:%B} {other.day}, {other.year}", *near * 2 * bool(today)])
            return f"{dates.resolve(phrase, today, past=slot.habit.past) or other}{old[10:]}", phrase
        if CLOCK.fullmatch(str(old)):
            hour, minute = rng.randint(7, 22), rng.choice([0, 0, 15, 30, 45])
            spoken = f"{hour % 12 or 12}{f':{minute}' if minute else ''}{rng.choice(['', ' '])}{'ap'[hour >= 12]}m"
            return f"{hour:02}:{minute:02}{old[5:]}", rng.choice([spoken, spoken, f"{hour:02}:{minute:02}"])
        spelling = spelling if spelling.casefold() == str(old).casefold() else str(old)
        fresh = self._renamer.fresh(slot, spelling if isinstance(old, str) else old, rng)
        if fresh and rng.random() < 0.4:
            fresh = _slip(spelling, fresh, rng)
        if fresh:
            return fresh if isinstance(old, str) else parsed(fresh), fresh
        # A compound parameter's values are pooled, so keep to those of the same sort.
        usage = self._usage.get((slot.tool.name, slot.name), Usage())
        alike = [
            one
            for one in usage.said[-200:]
            if type(one[0]) is type(old) and (one[0] in slot.listed) == (old in slot.listed)
        ]
        return rng.choice(alike) if alike and not isinstance(old, bool) else (old, spelling)


_LAST_DAY = date(2099, 1, 1)  # logs write "never" as 9999-12-31


def _slip(old: str, fresh: str, rng: Random) -> str:
    """The hardest corrections are nearly the old value: one word of a name, or two digits swapped."""
    if " " in old:
        pairs = list(zip(old.split(), fresh.split(), strict=False))
        changed = rng.randrange(len(pairs))
        return " ".join(pair[index == changed] for index, pair in enumerate(pairs))
    if places := [match.start() for match in re.finditer(r"(?<=\w)(?=\d\d)", old)]:
        at = rng.choice(places)
        return old[:at] + rng.choice([old[at + 1] + old[at], f"{old[at]}{rng.randrange(10)}"]) + old[at + 2 :]
    return fresh


def _replaced(value: Any, old: Any, new: Any) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, old, new) for item in value]
    return new if value == old else value


def _perhaps_in_chatter(template: str, rng: Random) -> str:
    """Or a long message would come to mean that nothing has changed."""
    if rng.random() > 0.15:
        return template
    return ". ".join(part.strip(" .") for part in rng.sample([template, digression(rng)], 2))
