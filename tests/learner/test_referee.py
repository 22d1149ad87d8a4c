import numpy as np

from oncue.agent.foresight import foresee
from oncue.agent.timing import Timing
from oncue.core.referee import Score, Step, Use, same_arguments, same_tool, score
from oncue.learner.calibration import Observed, calibrate, lead_of, recall_of
from oncue.learner.cases import Case
from tests.shop import call, graph_of, result, user

RIGHT, WRONG = Use("refund", {"id": "A1"}), Use("refund", {"id": "B2"})
MADE = Step([Use("refund", {"id": " a1"})], [])


def test_a_suggestion_is_timely_within_three_spoken_messages():
    assert score([[Step([], [RIGHT])] * 4 + [MADE]], same_arguments) == {"refund": Score(1, 1, 1, 3)}
    assert score([[Step([], [RIGHT])] * 5 + [MADE]], same_arguments) == {"refund": Score(1, 1, 0, 0)}


def test_a_revision_is_a_second_suggestion_only_when_arguments_count():
    trace = [Step([], [WRONG]), Step([], [RIGHT]), MADE]
    assert score([trace], same_tool) == {"refund": Score(1, 1, 1, 1)}
    assert score([trace], same_arguments) == {"refund": Score(2, 1, 1, 0)}


def test_a_suggestion_must_still_stand_when_the_call_is_made():
    assert score([[Step([], [RIGHT]), Step([], []), MADE]], same_tool) == {"refund": Score(1, 1, 0, 0)}


def test_calibration_mends_an_underconfident_model():
    def observed(calls):
        facts = graph_of(user("hi"), *([call("t"), result()] if calls else [user("bye")])).facts
        scores = np.array([[0, -2 if calls else -4, -9, -9], [0, -4, -9, -9]], np.float32)
        return Observed(Case(facts), scores, [[Timing.NOW if calls else Timing.WAIT], [Timing.WAIT]])

    seen = [observed(number % 2) for number in range(200)]
    fitted = calibrate(["t"], seen)
    assert fitted.chances(seen[0].scores)[0, 0, 0] < 0.5 < fitted.chances(seen[1].scores)[0, 0, 0]  # was 0.12
    assert (
        score([list(foresee(fitted, ["t"], one.case.facts, fitted.chances(one.scores))) for one in seen], same_tool)[
            "t"
        ].f1
        == 1
    )


def test_part_of_a_gain_in_recall_is_given_back_as_a_higher_threshold():
    def observed(number):
        calls = number * 37 % 100 < (percent := number // 4)
        facts = graph_of(user("hi"), *([call("t"), result()] if calls else [user("bye")])).facts
        scores = np.array([[0, np.log((percent + 0.5) / (99.5 - percent)), -9, -9], [0, -9, -9, -9]], np.float32)
        return Observed(Case(facts), scores, [[Timing.NOW if calls else Timing.WAIT], [Timing.WAIT]])

    seen = list(map(observed, range(400)))
    best, same, quiet = (calibrate(["t"], seen, before) for before in (1, 0.9, 0.4))
    assert best == same and quiet.threshold("t") > best.threshold("t") and recall_of(quiet, ["t"], seen) > 0.65


def test_a_lead_is_kept_where_it_costs_little_f1():
    def observed(calls, hinted):
        facts = graph_of(user("hi"), user("so"), *([call("t"), result()] if calls else [user("bye")])).facts
        rows = [[0, -9, 0 if hinted else -9, -9], [0, 9 if calls else -9, -9, -9], [0, -9, -9, -9]]
        timings = [Timing.SOON, Timing.NOW, Timing.WAIT] if calls else [Timing.WAIT] * 3
        return Observed(Case(facts), np.array(rows, np.float32), [[timing] for timing in timings])

    def leads(false_hints):
        seen = [observed(True, True)] * 30 + [observed(False, number < false_hints) for number in range(90)]
        return [round(lead_of(calibrate(["t"], seen, lead=lead), ["t"], seen)) for lead in (0, 0.9)]

    assert leads(false_hints=3) == [0, 1] and leads(false_hints=30) == [0, 0]
