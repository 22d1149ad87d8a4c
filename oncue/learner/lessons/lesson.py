"""A conversation as one training sequence.

The trunk is exactly the served prompt, so one pass scores every step, and its logged calls teach the arguments.
Side branches add what the log lacks: arguments at earlier steps, corrections, asides, call-offs and rejections.
"""

from random import Random

from oncue.agent.evidence import Evidence
from oncue.agent.labels import windows_to_learn
from oncue.agent.prompt import Renderer, words
from oncue.agent.slots import Slot
from oncue.agent.timing import Timing
from oncue.agent.windows import Window, step_ends
from oncue.core.facts import Call, Rejection, Speech, from_user
from oncue.core.messages import Arguments
from oncue.core.values import leaves
from oncue.learner.cases import Case
from oncue.learner.lessons.pages import UNKNOWN, Branch, Pages, Probe, Value, teachable
from oncue.learner.lessons.second_thoughts import SecondThoughts


class Lesson(Pages):
    def __init__(self, renderer: Renderer, case: Case) -> None:
        super().__init__(renderer, facts := case.facts)
        self.case = case
        found = windows_to_learn(facts, renderer.format.tools, case.labels)
        self.windows = [window for window in found if case.is_reference(window.call.tool)]
        self.references: dict[tuple[int, str], tuple[Arguments, list[Value]]] = {}  # by a step's end and tool
        self._calls: dict[int, list[Value]] = {}  # those in the trunk, by fact
        self._ends = step_ends(facts)
        for index, fact in enumerate(facts):
            if isinstance(fact, Call) and fact.tool in renderer.slots and case.is_reference(fact.tool):
                page, start, _ = self.places[index]
                values = teachable(
                    renderer, fact.tool, fact.arguments, self.evidence(index - 1), start, self._absent(fact)
                )
                self._calls[index] = page.teach(values)
            elif isinstance(fact, Speech) and fact.role == "assistant" and case.by_people:
                self._teach_reply(index)
        for end in self._ends:
            timings = self._timings(end)
            going_ahead = from_user(facts[end]) and any(UNKNOWN < timing < Timing.WAIT for timing in timings)
            page, _, stop = self.places[end]
            withdraw = 0 if going_ahead else UNKNOWN
            page.probes.append(Probe(stop - 1, timings, withdraw, upcoming=self._upcoming(end), end=end))

    def add_branches(self, thoughts: SecondThoughts, rng: Random) -> None:
        share = min(1.0, 3 / max(len(self.windows), 1))  # long conversations need no more than short ones
        for window in self.windows:
            tool = window.call.tool
            if window.index is None and self._absent(window.call):  # its arguments were not labelled
                continue
            early = [end for end in self._ends if window.timing(end) == Timing.COMING]
            timely = [end for end in self._ends if window.opens <= end <= window.closes]
            if self.renderer.slots[tool]:
                if len(timely) > 1 and rng.random() < 0.25:
                    self.branch(rng.choice(timely[:-1])).write(tool, window.call.arguments)
                if early and rng.random() < 0.3:
                    branch = self.branch(rng.choice(early))
                    branch.write(tool, *self._known_so_far(window, branch.evidence))
            moments = timely + timely[-1:] + early[-1:]
            if self.renderer.slots[tool] and rng.random() < 0.35 * share:
                self._correct(window, rng.choice(moments), thoughts, rng)
            if rng.random() < 0.25 * share:
                self._interrupt(window, rng.choice(moments), thoughts, rng)
            # An optional value is the one that a model loses in a long message.
            if rng.random() < share * (0.05 if all(slot.required for slot in self.renderer.slots[tool]) else 0.3):
                self._digress(window, rng.choice(moments), thoughts, rng)

    def add_references(self) -> None:
        """Write each window's call after every step in it, unless the trunk goes on with just that."""
        for window in self.windows:
            call, values = window.call, []
            for end in (end for end in self._ends if window.opens <= end <= window.closes):
                if window.index == end + 1 and self.places[end].page is self.places[end + 1].page:
                    values = self._calls[end + 1]
                elif self.renderer.slots[call.tool]:
                    values = self.branch(end).write(call.tool, call.arguments, self._absent(call))
                self.references.setdefault((end, call.tool), (call.arguments, values))

    def answer_calls_early(self) -> None:
        """A caller may report a call before its result, so the probe between the two needs a target as well."""
        for end in self._ends:
            if end and isinstance(self.facts[end - 1], Call) and self.facts[end - 1].step == self.facts[end].step:
                page, _, stop = self.places[end - 1]
                page.probes.append(Probe(stop - 1, self._timings(end), weight=0.2))

    def _teach_reply(self, index: int) -> None:
        (page, start, stop), format = self.places[index], self.renderer.format
        if format.replies is not None and stop - start <= format.longest_fact:
            page.written += range(start + len(self.renderer.reply_header), stop)

    def _absent(self, call: Call) -> list[str]:
        return sorted(self.renderer.format.tools[call.tool].required - call.arguments.keys())

    def _timings(self, end: int) -> list[int]:
        timings = dict.fromkeys(self.renderer.format.tools, Timing.WAIT)
        for window in self.windows:
            timings[window.call.tool] = min(timings[window.call.tool], window.timing(end))
        return [UNKNOWN if tool in self.case.unjudged else timing for tool, timing in timings.items()]

    def _waiting(self, end: int) -> dict[str, int]:
        """The tools that are not in sight, and that neither an aside nor a call-off should raise."""
        timings = zip(self.renderer.format.tools, self._timings(end), strict=True)
        return {tool: timing for tool, timing in timings if timing == Timing.WAIT}

    def _upcoming(self, end: int) -> int:
        tools = list(self.renderer.format.tools)
        if len(self.case.unjudged) > len(tools) / 2:
            return UNKNOWN
        return next((tools.index(window.call.tool) for window in self.windows if window.closes >= end), len(tools))

    def _known_so_far(self, window: Window, evidence: Evidence) -> tuple[Arguments, list[str]]:
        """The call's arguments without those said only later, and the names of those that are never said."""

        def said(slot: Slot, by: Evidence) -> list[bool]:
            return [bool(slot.mention(leaf, by)) for leaf in leaves(window.call.arguments[slot.name])]

        finally_ = self.evidence(window.index - 1 if window.index else window.closes)
        slots = [slot for slot in self.renderer.slots[window.call.tool] if slot.name in window.call.arguments]
        known = [slot for slot in slots if said(slot, evidence) == said(slot, finally_)]
        unsure = [slot.name for slot in known if not any(said(slot, evidence))]
        return {slot.name: window.call.arguments[slot.name] for slot in known}, unsure

    def _correct(self, window: Window, end: int, thoughts: SecondThoughts, rng: Random) -> None:
        tool, branch = window.call.tool, self.branch(end)
        arguments, unsure = self._known_so_far(window, branch.evidence)
        slots = [slot for slot in self.renderer.slots[tool] if slot.name in arguments and slot.name not in unsure]
        slot = rng.choice(slots) if slots else None
        if slot and not slot.required and rng.random() < 0.3:
            branch.say("user", thoughts.retraction(slot, rng))
            del arguments[slot.name]
        elif slot and (correction := thoughts.correction(slot, arguments[slot.name], branch.evidence, rng)):
            branch.say("user", correction.text)
            arguments[slot.name] = correction.value
        else:
            return
        branch.expect({tool: window.timing(end)}, withdraw=0)
        _perhaps_go_on(branch, thoughts, rng)
        branch.write(tool, arguments, unsure if end < window.opens else ())

    def _digress(self, window: Window, end: int, thoughts: SecondThoughts, rng: Random) -> None:
        tool, branch = window.call.tool, self.branch(end)
        arguments, unsure = self._known_so_far(window, branch.evidence)
        branch.say("user", thoughts.digression(rng))
        branch.expect(self._waiting(end) | {tool: window.timing(end)}, withdraw=0)
        _perhaps_go_on(branch, thoughts, rng)
        branch.write(tool, arguments, unsure if end < window.opens else ())

    def _interrupt(self, window: Window, end: int, thoughts: SecondThoughts, rng: Random) -> None:
        tool, branch, draw = window.call.tool, self.branch(end), rng.random()
        if draw < 0.2:
            branch.say("user", thoughts.harmless(rng))
            branch.expect(self._waiting(end) | {tool: window.timing(end)}, withdraw=0)
            return
        text = thoughts.call_off(tool, rng)
        # "Cancel the order" calls a refund off, and may also ask for a tool of that name.
        quiet = {name: wait for name, wait in self._waiting(end).items() if not {*words(name)} <= {*words(text)}}
        quiet[tool] = Timing.WAIT
        if draw < 0.3:
            branch.add(Rejection(tool=tool))
        else:
            branch.say("user", text)
            branch.expect(quiet, withdraw=1)
        if draw < 0.6:
            branch.say("assistant", thoughts.acknowledgement(rng))
            branch.expect(quiet)
        if draw < 0.45:
            branch.say("user", rng.choice(["thanks", "Thank you.", "ok"]))
            branch.expect(quiet)


def _perhaps_go_on(branch: Branch, thoughts: SecondThoughts, rng: Random) -> None:
    """Arguments are checked again after later messages too."""
    if rng.random() < 0.2:
        branch.say("assistant", thoughts.acknowledgement(rng))
        branch.say("user", thoughts.harmless(rng))
