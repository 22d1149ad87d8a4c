"""From a team's conversations to a prompt format and an endless supply of varied examples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from oncue.agent.embedded.network import Network
from oncue.agent.prompt import Format, Renderer, words
from oncue.agent.readout import choose_labels
from oncue.core.errors import InvalidInput
from oncue.core.facts import Speech, from_user
from oncue.core.settings import LearnSettings
from oncue.learner.cases import Case
from oncue.learner.lessons.habits import survey
from oncue.learner.lessons.lesson import Lesson
from oncue.learner.lessons.renaming import Renamer
from oncue.learner.lessons.second_thoughts import SecondThoughts
from oncue.learner.lessons.slips import with_slips
from oncue.tools.catalog import Catalog

_RENAMED_SHARE = 0.6
_UNTIDY_SHARE = 0.75
_USUAL_REPLIES = 64


class Curriculum:
    def __init__(
        self,
        cases: Sequence[Case],
        catalog: Catalog,
        network: Network,
        settings: LearnSettings,
        earlier: Format | None = None,
        *,
        speaks: bool = False,
    ) -> None:
        """An epoch is each fresh case once, with a share of older ones. `earlier` is the parent adapter's format."""
        self.cases, share = cases, settings.live.older_share
        self._fresh, self._older = ([case for case in cases if case.fresh == fresh] for fresh in (True, False))
        self._length = len(self._fresh) + bool(self._older) * round(len(self._fresh) * share / (1 - share))
        found, vocabulary = survey([case.facts for case in cases], catalog), network.words()
        format = Format(
            tools=catalog,
            labels=choose_labels(dict.fromkeys(word for name in catalog for word in words(name)), vocabulary),
            habits=found.habits(),
            start=network.tokenizer.convert_tokens_to_ids(network.tokenizer.bos_token or network.tokenizer.eos_token),
            probe=network.tokenizer.encode("\n", add_special_tokens=False)[-1],
            context_tokens=settings.context_tokens,
            result_characters=found.result_characters,
            replies=_usual_replies(cases) if speaks else None,
        )
        format = _inheriting(format, earlier) if earlier else format
        self.renderer = Renderer(format, network.tokenizer.backend_tokenizer)
        proper = [
            w[1:] for w in vocabulary if w[0] == " " and w.istitle() and len(w) > 3 and w.lower() not in vocabulary
        ]
        self._renamer = Renamer(self.renderer.slots, found.usage, proper)
        self._thoughts = SecondThoughts(self._renamer, found.usage)

    def __len__(self) -> int:
        return self._length

    def teach(self, number: int, rng: Random) -> Lesson:
        case = self._fresh[number] if number < len(self._fresh) else rng.choice(self._older)
        while case.weight < 1 and rng.random() > case.weight:
            case = rng.choice(self.cases)
        facts, labels = case.facts, case.labels
        # The arguments of an opportunity that nobody took would not follow a change of the text.
        if not (labels and any(window.index is None and window.call.arguments for window in labels.placed(facts))):
            facts = self._renamer.rename(facts, rng) if rng.random() < _RENAMED_SHARE else facts
            untidy = with_slips(facts, rng) if rng.random() < _UNTIDY_SHARE else facts
            speaks = self.renderer.format.replies is not None  # and must not learn to mistype
            facts = [new if from_user(new) or not speaks else old for old, new in zip(facts, untidy, strict=True)]
        lesson = Lesson(self.renderer, replace(case, facts=facts))
        lesson.answer_calls_early()
        lesson.add_branches(self._thoughts, rng)
        return lesson


def _usual_replies(cases: Sequence[Case]) -> list[str]:
    """Only stock phrases, which come up in many conversations and so are nobody's own."""
    said = (
        {f.text for f in case.facts if isinstance(f, Speech) and f.role == "assistant"}
        for case in cases
        if case.by_people
    )
    counts = Counter(" ".join(text.split()) for texts in said for text in sorted(texts))
    if not counts:
        raise InvalidInput("With `replies: own`, some of the training conversations must have an assistant's replies.")
    return [text for text, count in counts.most_common(_USUAL_REPLIES) if count >= 10]


def _inheriting(format: Format, earlier: Format) -> Format:
    """The parent's readout fixes the labels and the order of tools. Its habits hold, since its data may be gone."""
    habits = {tool: format.habits.get(tool, {}) | earlier.habits.get(tool, {}) for tool in earlier.tools}
    for tool, found in format.habits.items():
        for name, habit in found.items():
            habits[tool][name] = habits[tool][name].model_copy(
                update={"known": sorted({*habit.known, *habits[tool][name].known})}
            )
    characters = max(format.result_characters, earlier.result_characters)
    kept = {"tools": {name: format.tools[name] for name in earlier.tools}, "labels": earlier.labels}
    return format.model_copy(update=kept | {"habits": habits, "result_characters": characters})
