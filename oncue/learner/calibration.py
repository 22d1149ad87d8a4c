"""Fitting probabilities and thresholds on conversations that training did not see."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from oncue.agent.embedded.network import Network
from oncue.agent.foresight import foresee
from oncue.agent.phrases import Phrases
from oncue.agent.prompt import Renderer
from oncue.agent.readout import Floats, Readout
from oncue.agent.timing import Calibration, Timing, margins
from oncue.core.facts import HORIZON
from oncue.core.referee import Score, Use, same_tool, score, total
from oncue.learner.cases import Case, references
from oncue.learner.lessons.lesson import Lesson
from oncue.learner.lessons.pages import UNKNOWN, Example
from oncue.learner.second_opinion.phrase_training import opinions
from oncue.learner.student import hidden_states, label_logits

_FEWEST_CALLS = 50  # below this, a fitted threshold is mostly noise
_FEWEST_CALLS_OF_A_TOOL = 150
_THRESHOLDS = [round(0.1 * 1.1**step, 3) for step in range(22)]
_SOON_WEIGHTS = (1.0, 0.5, 0.25, 0.1)  # on a tie, the earlier suggestion wins
_LATENESS = 0.2  # the F1 that it is worth, for each message of mean lead that is lacking


class Observed(NamedTuple):
    """One conversation, with a row for each step."""

    case: Case
    scores: Floats
    timings: list[list[int]]
    second: Floats | float = 0


def logits_at_probes(network: Network, renderer: Renderer, page: Example) -> torch.Tensor:
    return label_logits(network, renderer.format.labels, [page], hidden_states(network, [page]))


@torch.inference_mode()
def observe(network: Network, renderer: Renderer, readout: Readout, case: Case) -> Observed:
    pages = Lesson(renderer, case).examples
    logits = torch.cat([logits_at_probes(network, renderer, page) for page in pages]).cpu().numpy()
    return Observed(case, readout(logits), [probe.timings for page in pages for probe in page.probes])


def with_second(phrases: Phrases | None, observed: Sequence[Observed]) -> list[Observed]:
    return [one._replace(second=opinions(phrases, one.case.facts)) if phrases else one for one in observed]


def can_calibrate(cases: Sequence[Case]) -> bool:
    return references(cases).total() >= _FEWEST_CALLS


def calibrate(
    tools: Sequence[str], observed: Sequence[Observed], parents_recall: float = 1, lead: float = 0
) -> Calibration:
    """`parents_recall` is on these calls, and `lead` is the warm start's mean lead, which it tries to keep."""
    calls, fitted = references([one.case for one in observed]), _fit_probabilities(observed)

    def sweep(weight: float) -> list[dict[str, Score]]:
        options = (fitted.model_copy(update={"soon_weight": weight, "ready": ready}) for ready in _THRESHOLDS)
        return [_estimate(option, tools, observed) for option in options]

    sweeps = {weight: sweep(weight) for weight in _SOON_WEIGHTS}
    peaks = {weight: _peak([total(scores) for scores in swept], lead) for weight, swept in sweeps.items()}
    weight = max(_SOON_WEIGHTS, key=lambda weight: peaks[weight][0])
    swept, best = sweeps[weight], peaks[weight][1]
    quieter = _steps_to_give_back([_recall(scores) for scores in swept[best:]], parents_recall)
    thresholds = [_THRESHOLDS[min(step + quieter, len(swept) - 1)] for step in range(len(swept))]
    own = {}
    for tool in tools:
        if calls[tool] >= _FEWEST_CALLS_OF_A_TOOL:
            own[tool] = thresholds[_peak([total(swept[best] | {tool: scores[tool]}) for scores in swept], lead)[1]]
    return fitted.model_copy(update={"soon_weight": weight, "ready": thresholds[best], "ready_by_tool": own})


def _steps_to_give_back(recalls: Sequence[float], parents: float) -> int:
    """`recalls` are at the best threshold and at each higher one.

    The best F1 would spend nearly all of a gain on recall, and leave people as many false cards as before. So a third
    of the recall that was gained is given back. The rest is a margin for the noise of a small split.
    """
    least = (parents + 2 * recalls[0]) / 3
    return max((step for step, recall in enumerate(recalls) if least <= recall < recalls[0]), default=0)


def recall_of(calibration: Calibration, tools: Sequence[str], observed: Sequence[Observed]) -> float:
    return _recall(_estimate(calibration, tools, observed))


def lead_of(calibration: Calibration, tools: Sequence[str], observed: Sequence[Observed]) -> float:
    return total(_estimate(calibration, tools, observed)).mean_lead


def _recall(scores: dict[str, Score]) -> float:
    return total(scores).timely / max(total(scores).logged, 1)


def _estimate(calibration: Calibration, tools: Sequence[str], observed: Sequence[Observed]) -> dict[str, Score]:
    """The score on the logged calls, plus the score that the model's own probabilities lead it to expect.

    A few hundred calls put the best threshold in a different place with every sample. The second half steadies it.
    """
    scores: defaultdict[str, Score] = defaultdict(Score)
    for one in observed:
        chances = calibration.chances(one.scores, one.second)
        trace = list(foresee(calibration, tools, one.case.facts, chances))
        found = defaultdict(Score, score([trace], same_tool))
        for counts in found.values():
            counts.suggested *= 2
        for tool, expected in zip(tools, chances[..., Timing.NOW].sum(0).tolist(), strict=True):
            found[tool].logged += expected
        ages: dict[str, int] = {}
        for step, called_next in zip(trace, chances[..., Timing.NOW], strict=True):
            older = {tool: age + (not step.logged) for tool, age in ages.items() if Use(tool, {}) not in step.logged}
            ages = {action.tool: older.get(action.tool, 0) for action in step.ready}
            for tool in (tool for tool, age in ages.items() if age <= HORIZON):
                chance = float(called_next[tools.index(tool)])
                found[tool] += Score(timely=chance, lead=chance * ages[tool])
        for tool, counts in one.case.as_wanted(found).items():
            scores[tool] += counts
    return scores


def _fit_probabilities(observed: Sequence[Observed]) -> Calibration:
    """A weight for each of the two opinions, and a shift for each timing, by maximum likelihood."""
    scores = torch.from_numpy(margins(np.concatenate([one.scores for one in observed]))).flatten(0, 1)
    second = torch.from_numpy(np.concatenate([0 * margins(one.scores) + one.second for one in observed])).flatten(0, 1)
    timings = torch.tensor([row for one in observed for row in one.timings]).flatten()
    change = torch.zeros(5, requires_grad=True)
    optimizer = torch.optim.LBFGS([change], max_iter=30, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        logits = torch.nn.functional.pad(scores * change[0].exp() + second * change[1] + change[2:], (0, 1))
        # The penalty keeps the fit finite where the logs are perfectly predictable.
        value = (
            torch.nn.functional.cross_entropy(logits, timings, ignore_index=UNKNOWN, reduction="sum")
            + 2 * change.square().sum()
        )
        value.backward()
        return value

    optimizer.step(loss)
    log_scale, phrases, now, soon, coming = change.tolist()
    return Calibration(scale=float(np.exp(log_scale)), phrases=phrases, shifts=(now, soon, coming))


def _peak(scores: Sequence[Score], lead: float) -> tuple[float, int]:
    """The top of the smoothed curve, and its index: a broad hill holds on new data, and a lone spike does not."""
    f1, lacking = [one.f1 for one in scores], np.array([max(0, lead - one.mean_lead) for one in scores])
    smooth = np.convolve(np.pad(f1, 2, mode="edge"), np.array([1, 2, 3, 2, 1]) / 9, mode="valid") - _LATENESS * lacking
    plateau = np.flatnonzero(smooth >= smooth.max() - 1e-9)
    return round(float(smooth.max()), 4), int(plateau[len(plateau) // 2])
