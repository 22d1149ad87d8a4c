"""From the stored conversations to cases: what in each is a reference, what proves nothing, and what earned credit."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from zlib import crc32

from pydantic_core import to_json

from oncue.agent.labels import Labels
from oncue.agent.reactions import Reader
from oncue.core.facts import Call, Fact, Rejection
from oncue.core.graph import fold
from oncue.core.trail import ACCEPTED, CALLED, REFUSED
from oncue.learner.cases import Case, Verdict
from oncue.learner.live.credit import Earned, advantages, importance
from oncue.learner.live.influence import effective_size, unwanted_tools, weights
from oncue.learner.splits import Split, split_of
from oncue.runtime.credit import Credited, credit_log
from oncue.runtime.notes import CORRECTIONS, ORACLE, PERSON
from oncue.storage.database import stamp
from oncue.storage.log import Entry
from oncue.storage.project import Project

Members = dict[Split, dict[str, int]]
"""Each conversation, with a number that changes when it or its annotations do."""

_MOST: dict[Split, int] = {"train": 30_000, "calibration": 300, "gate": 300}  # the latest; all are held in memory
_OVER = timedelta(hours=1)
_MOST_LIVE = 100_000  # that are even looked at
_LEAST_WHOLE = 0.1  # of a split


@dataclass(frozen=True)
class Logged:
    entry: Entry
    mark: int
    facts: Sequence[Fact]
    suggestions: Sequence[Credited]
    labels: Labels | None
    owner: str | None
    outcome: float | None
    by_people: bool

    def called(self, *origins: str) -> set[str]:
        return {fact.tool for fact in self.facts if isinstance(fact, Call) and fact.origin in origins}

    def met(self, *fates: str) -> set[str]:
        return {one.tool for one in self.suggestions if one.fate in fates}


class Experience:
    def __init__(self, project: Project, only: Members | None = None) -> None:
        self._tools, self._settings = frozenset(project.catalog), project.settings.learn
        self.logged: dict[Split, dict[str, Logged]] = {split: {} for split in _MOST}
        for split, one in _read(project, only, self.logged):
            self.logged[split][one.entry.id] = one
        live = [one for found in self.logged.values() for one in found.values() if not one.entry.imported]
        live.sort(key=lambda one: one.entry.created_at)
        # A client that never reports calls made by hand says nothing by its silence.
        self._reporters = {one.owner for one in live if one.called("by_hand")}
        self._partial = {
            split
            for split, found in self.logged.items()
            if sum(map(self._is_whole, found.values())) < _LEAST_WHOLE * len(found)
        }
        self.automatic = {tool for one in live for tool in one.called("automatic")}
        heard = [one for one in live if "reactions" in self._settings.live.signals]
        self.unwanted = unwanted_tools([(one.entry.customer or one.entry.id, one.suggestions) for one in heard])
        people = {one.entry.id: (one.entry.customer, one.suggestions) for one in live}
        self._weights = weights(people, self._settings.live.per_customer)
        earned = [Earned(one.entry.id, s, one.outcome) for one in heard if self._trains(one) for s in one.suggestions]
        self.advantages = advantages(earned)

    @property
    def members(self) -> Members:
        return {split: {id: found[id].mark for id in sorted(found)} for split, found in self.logged.items()}

    def cases(self, split: Split, fresh: Collection[str] | None = None) -> list[Case]:
        found = self.logged[split]
        return [self._case(found[id], fresh is None or id in fresh, split) for id in sorted(found)]

    def summary(self, fresh: Collection[str]) -> dict[str, Any]:
        train, cases = self.logged["train"].values(), self.cases("train")
        shown = [one for logged in train for one in logged.suggestions]
        return {
            "conversations": {split: len(found) for split, found in self.logged.items()},
            "fresh": len(fresh),
            "live": sum(not one.entry.imported for one in train),
            "fates": dict(Counter(one.fate for one in shown).most_common()),
            "explored": sum(one.propensity < 1 for one in shown),
            "credited": sum(len(case.verdicts) for case in cases),
            "effective_credited": effective_size([c.weight * v.importance for c in cases for v in c.verdicts]),
            "effective_conversations": effective_size([case.weight for case in cases]),
            "unwanted": sorted(self.unwanted),
        }

    def _trains(self, one: Logged) -> bool:
        return one.entry.id in self.logged["train"]

    def _is_whole(self, one: Logged) -> bool:
        """Whether it holds every call that was made."""
        return one.entry.imported or (one.owner in self._reporters and "by_hand" in self._settings.live.signals)

    def _case(self, one: Logged, fresh: bool, split: Split) -> Case:
        """A muted tool counts against an adapter at the gate. In training it is only left out: to teach "wait" for
        all of its older calls would harm the tools that resemble it, and leave exploration nothing to try.
        """
        earned = self.advantages.get(one.entry.id, {})
        verdicts = [
            Verdict(s.step, s.tool, earned[s.number], importance(s))
            for s in one.suggestions
            if s.number in earned and s.tool in self._tools - self.unwanted
        ]
        undone = frozenset(one.met("undone") if "reactions" in self._settings.live.signals else ())
        reviewed = one.labels is not None and one.labels.source == "person"
        mixed = undone & one.met(*CALLED)  # it was undone, and then done rightly
        undone -= mixed
        unwanted, unjudged = undone, frozenset[str]()
        if not (one.entry.imported or reviewed):
            unjudged = (self._unjudged(one, split) | mixed) - undone
        if split == "gate":
            unwanted |= self.unwanted
            unjudged -= self.unwanted
        else:
            unjudged |= self.unwanted
        # A rejection answers another policy's mistake, and would give the answer away. Labels count turns with it.
        facts = one.facts if one.labels else [fact for fact in one.facts if not isinstance(fact, Rejection)]
        weight, served = self._weights.get(one.entry.id, 1), not one.entry.imported
        return Case(facts, one.labels, unjudged, unwanted, verdicts, weight, fresh, one.by_people, served)

    def _unjudged(self, one: Logged, split: Split) -> frozenset[str]:
        signals = self._settings.live.signals
        # No person is known to have chosen an automatic call, or one that a chat client merely says was made.
        doubtful = one.called("automatic", "unverified")
        doubtful |= self.automatic - one.called("by_hand", "approved")  # or it would learn only where not to call them
        doubtful |= set() if "by_hand" in signals else one.called("by_hand")
        doubtful |= set() if "reactions" in signals else one.called("approved")
        if self._is_whole(one):
            return frozenset(doubtful)
        refused = {s.tool for s in one.suggestions if s.fate == "rejected" and s.cause in (None, "wrong_tool")}
        judged = one.called("approved") | refused if "reactions" in signals else set()
        if split in self._partial:  # little but the serving policy's silence can tell when to wait
            judged |= self._tools - {s.tool for s in one.suggestions} - one.called("by_hand", "approved")
        return self._tools - (judged - doubtful)


def _read(
    project: Project, only: Members | None, kept: Mapping[Split, Collection[str]]
) -> Iterator[tuple[Split, Logged]]:
    """The usable conversations, latest first, for as long as `kept` has room in their split."""
    windows = project.annotations.by(ORACLE) | project.annotations.by(PERSON)
    reactions, read, live = project.annotations.by(CORRECTIONS), Reader(), 0
    reporters: set[str | None] = set()

    for entry in project.log.learnable():
        split, id = split_of(entry.id, entry.customer), entry.id
        if len(kept[split]) >= _MOST[split] or (only is not None and id not in only[split]):
            continue
        if not entry.imported and (live := live + 1) > _MOST_LIVE:
            continue
        graph = fold(id, log := project.log.read(id))
        labels, corrections = windows.get(id), reactions.get(id, {})
        entries = credit_log(graph, read, corrections, {}) if graph.trail.suggestions else []
        notes = b"".join(to_json(note) for note in (labels, corrections) if note)
        one = Logged(
            entry,
            graph.length + (crc32(notes) << 20),
            graph.facts,
            [suggestion for found in entries for suggestion in found.suggestions],
            labels,
            graph.owner,
            graph.outcome,
            by_people=not any(event.kind == "replied" for event in log),
        )
        told = one.called("by_hand") or one.met(*ACCEPTED, *REFUSED) or any(s.signal for s in one.suggestions)
        told = told or (one.outcome is not None and one.called("automatic"))
        reporters |= {one.owner} if one.called("by_hand") and not entry.imported else set()
        quiet = one.owner in reporters and entry.created_at < stamp() - _OVER  # nothing was needed, and it says so
        if graph.facts and (entry.imported or told or quiet or one.labels):
            yield split, one
