"""From a team's conversations to a prompt format and an endless supply of varied examples."""

from collections.abc import Sequence
from random import Random

from oncue.agent.embedded.network import Network
from oncue.agent.prompt import Format, Renderer, words
from oncue.agent.readout import choose_labels
from oncue.core.facts import Fact
from oncue.learner.examples import Lesson
from oncue.learner.habits import survey
from oncue.learner.labels import Labels
from oncue.learner.renaming import Renamer
from oncue.learner.second_thoughts import SecondThoughts
from oncue.learner.slips import with_slips
from oncue.tools.catalog import Catalog

_RENAMED_SHARE = 0.6
_UNTIDY_SHARE = 0.75


class Curriculum:
    def __init__(
        self,
        conversations: Sequence[Sequence[Fact]],
        catalog: Catalog,
        network: Network,
        context_tokens: int,
        labels: Sequence[Labels | None] = (),
    ) -> None:
        """`labels`, if given, has an entry for each conversation."""
        self._conversations, self._labels = conversations, dict(enumerate(labels))
        found, vocabulary = survey(conversations, catalog), network.words()
        format = Format(
            tools=catalog,
            labels=choose_labels(dict.fromkeys(word for name in catalog for word in words(name)), vocabulary),
            habits=found.habits(),
            start=network.tokenizer.convert_tokens_to_ids(network.tokenizer.bos_token or network.tokenizer.eos_token),
            probe=network.tokenizer.encode("\n", add_special_tokens=False)[-1],
            context_tokens=context_tokens,
            result_characters=found.result_characters,
        )
        self.renderer = Renderer(format, network.tokenizer.backend_tokenizer)
        proper = [
            w[1:] for w in vocabulary if w[0] == " " and w.istitle() and len(w) > 3 and w.lower() not in vocabulary
        ]
        self._renamer = Renamer(self.renderer.slots, found.usage, proper)
        self._thoughts = SecondThoughts(self._renamer, found.usage)

    def __len__(self) -> int:
        return len(self._conversations)

    def teach(self, number: int, rng: Random) -> Lesson:
        facts, labels = self._conversations[number], self._labels.get(number)
        # The arguments of an opportunity that nobody took would not follow a change of the text.
        if not (labels and any(window.index is None and window.call.arguments for window in labels.placed(facts))):
            facts = self._renamer.rename(facts, rng) if rng.random() < _RENAMED_SHARE else facts
            facts = with_slips(facts, rng) if rng.random() < _UNTIDY_SHARE else facts
        lesson = Lesson(self.renderer, facts, labels)
        lesson.answer_calls_early()
        lesson.add_branches(self._thoughts, rng)
        return lesson
