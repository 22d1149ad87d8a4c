import asyncio
import json
from contextlib import asynccontextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random

import pytest

from oncue.agent.embedded import writer
from oncue.agent.reactions import POLARITIES, Reaction
from oncue.core.errors import ToolError, Unavailable
from oncue.core.facts import Speech
from oncue.core.settings import SimulationSettings
from oncue.learner import gate, job
from oncue.learner.cold_start import sequences
from oncue.learner.live.experience import Experience
from oncue.learner.plan import Plan
from oncue.learner.simulation import rollouts, shop
from oncue.learner.simulation.engines import student_engine
from oncue.learner.simulation.segment_grpo import Assignment, SegmentGrpo, private_labels
from oncue.learner.team import Team
from oncue.learner.trainer import Stage, Trainer
from oncue.learner.training import Course, enrol
from oncue.storage.project import Project
from tests.processes import oncue

DOOR = '''
from oncue.learner.simulation import Environment, User, Utterance, World

class Room(World):
    goal = "Have the manager called."
    called = knocked = False

    def call(self, tool, arguments):
        self.called = True
        return "TOOLWORDS"

    def perform(self, tool, arguments):
        self.knocked = True
        return "Somebody stirs."

    def succeeded(self):
        return self.called and self.knocked

class Visitor(User):
    """Wants to hear "Done", and only then says what else they want."""

    def __init__(self, room):
        self.room, self.turn = room, 0

    async def respond(self, said):
        self.turn += 1
        if said is None:
            return Utterance("Please refund my order", "changes_mind")
        if self.turn == 2:
            self.room.knocked = "Done" in said
            return Utterance("Get me a manager", "confirms" if self.room.knocked else "challenges")
        return Utterance("Thanks", "closes" if self.room.called else "challenges", last=True)

class Door(Environment):
    tools = [{"name": "call_manager"}]
    user_tools = [{"name": "knock"}]

    def tasks(self, split):
        return [f"{split} {number}" for number in range(6)]

    def world(self, task):
        return Room()

    def user(self, world, rng):
        return Visitor(world)
'''


def example(number):
    rng = Random(number)
    call = [
        {"role": "assistant", "tool_calls": [{"function": {"name": "call_manager"}}]},
        {"role": "tool", "content": "ok"},
    ]
    turns = [
        [
            {"role": "user", "content": text},
            *call * (rng.random() < 0.3 * place),
            {"role": "assistant", "content": rng.choice(["Done.", "What is your name?"])},
        ]
        for place, text in enumerate(["Please refund my order", "Get me a manager"])
    ]
    return {"id": str(number), "messages": [*turns[0], *turns[1]]}


@pytest.fixture(scope="module")
def spoken(tmp_path_factory, tiny_model):
    """A project whose adapter writes replies, after all the stages of `oncue learn`."""
    folder = tmp_path_factory.mktemp("door")
    (folder / "door.py").write_text(DOOR)
    (folder / "tools.json").write_text('[{"name": "call_manager"}]')
    (folder / "past.jsonl").write_text("\n".join(json.dumps(example(number)) for number in range(200)))
    learn = {
        "epochs": 4,
        "learning_rate": 0.01,
        "grpo": {"epochs": 0},
        "faca": {"steps": 1, "tasks": 2, "labels": "private", "learning_rate": 1e-5},
    }
    settings = {
        "tools": [{"file": "tools.json"}],
        "model": {"name": str(tiny_model), "dtype": "float32"},
        "replies": "own",
    }
    (folder / "oncue.yaml").write_text(
        json.dumps(settings | {"learn": learn, "simulation": {"environment": "door.py:Door"}})
    )
    oncue(folder, "import", "past.jsonl")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "MAX_VALUE_TOKENS", 12)
        ended = job.learn(project := Project(folder / "oncue.yaml"), lambda *_: None)
        project.adapters.promote(ended.version)
        yield project


def pupil(project, label=private_labels, weight=0.5, engine=None):
    plan = Plan.draw_up(project, found := Experience(project)).model_copy(update={"parent": project.adapters.active()})
    student, curriculum = enrol(project, Course(plan, found.cases("train")))
    settings = plan.settings.model_copy(update={"faca": plan.settings.faca.model_copy(update={"weight": weight})})
    engine = partial(engine or student_engine, project, student)
    return (
        student,
        curriculum,
        SegmentGrpo(student, curriculum.renderer, rollouts.Simulator(project), settings, engine, label),
    )


def test_every_stage_ran_and_its_telemetry_is_kept(spoken):
    provenance = json.loads(oncue(spoken.home, "adapters", "show").stdout)["provenance"]
    assert list(provenance) == ["cold_start", "warm_start", "faca"]
    assert {"groups_with_equal_outcomes", "segments_with_signal", "outcome_branch", "reaction_branch"} < provenance[
        "faca"
    ].keys()
    assert sum(provenance["faca"][f"reactions/{kind}"] for kind in POLARITIES) == pytest.approx(1, abs=0.01)


def test_the_cold_start_labels_replies_alone(spoken):
    _, curriculum, _ = pupil(spoken)
    for row in sequences(curriculum, 0)[:20]:
        taught = curriculum.renderer.decode([token for token in row["labels"] if token >= 0])
        assert {*taught.splitlines()} <= {" Done.", " What is your name?"} and taught.count("\n") == 2


def test_private_labels_never_reach_the_agent(spoken):
    prompts = []

    @asynccontextmanager
    async def spied(project, student):
        async with student_engine(project, student) as engine:
            read = engine.read
            engine.read = lambda name, tokens, *rest: prompts.append(list(tokens)) or read(name, tokens, *rest)
            yield engine

    _, curriculum, objective = pupil(spoken, engine=spied)
    pages = [item.page.tokens for item in objective.prepare([Assignment("train 0", "seed", 1)])]
    seen = " ".join(map(curriculum.renderer.decode, prompts + pages))
    assert "Get me a manager" in seen and not any(kind in seen for kind in POLARITIES)


def test_only_what_the_agent_drew_in_the_judged_segment_gets_a_gradient(spoken):
    def label(run):  # only the first segment's reactions differ
        return [Reaction("confirms", (-1) ** int(run.seed[-1]), 1), Reaction("closes", 1, 1)]

    student, curriculum, objective = pupil(spoken, label)
    simulator, decode = objective._simulator, curriculum.renderer.decode
    simulator.environment.world("").__class__.succeeded = lambda _: True  # so outcomes give no signal
    items = objective.prepare([Assignment("train 0", f"seed{n}", 1) for n in range(2)])
    assert any("TOOLWORDS" in decode(item.page.tokens) for item in items)
    for item in items:
        (output,) = student([item.page])
        hidden = output.hidden.detach().requires_grad_()
        (item.log_probs(student, output._replace(hidden=hidden)) * item.advantages()).sum().backward()
        trained = [index + 1 for index in hidden.grad.any(1).nonzero()[:, 0].tolist()]  # a row predicts the next token
        assert trained == [index for index, value in item.token_advantages.items() if value]
        if trained:
            assert decode([item.page.tokens[index] for index in trained]).count("\n") == 1
            context = item.page.tokens[: item.page.forks[trained[0]] or trained[0]]
            assert "manager" not in decode(context).replace("call manager", "")
        drawn = decode([item.page.tokens[index] for index in item.token_advantages])
        assert "TOOLWORDS" not in drawn and "Customer" not in drawn
        assert item.choice_advantages[0] and not item.choice_advantages[-1]
    assert sum(any(item.token_advantages.values()) for item in items) > len(items) / 2


@pytest.mark.parametrize(("sign", "low", "high"), [(1, 0.55, 1), (-1, 0, 0.2)])
def test_reactions_teach_both_replies_and_calls(spoken, tmp_path, sign, low, high):
    student, _, objective = pupil(spoken, weight=3 * sign)
    settings, team = spoken.settings.learn, Team(spoken.settings.model)
    curve = [
        batch["success"]
        for batch in Trainer(student, objective, Stage("faca", 20, 1, 60, 3e-3), settings, tmp_path, team).run()
    ]
    assert curve[0] < 0.3 and low <= sum(curve[-3:]) / 3 <= high


def test_simulate_reports_pass_k_and_writes_runs_that_import(spoken, tmp_path):
    figures = json.loads(
        oncue(spoken.home, "simulate", "--runs", 2, "--json", "--output", tmp_path / "runs.jsonl").stdout
    )
    assert (figures["tasks"], figures["runs"], figures["turns"]) == (6, 12, 2) and "pass^2" in figures
    assert json.loads(oncue(tmp_path, "reactions", "runs.jsonl", "--json").stdout)["groups"] == 6
    assert "no environment" in oncue(spoken.home, "simulate", "--environment", "shoq", expect=1).stderr


def test_pass_k_is_the_chance_that_k_runs_all_succeed():
    groups = [
        [rollouts.Run("", "", success=one) for one in group]
        for group in ([True, True, False], [True] * 3, [False, False, None])
    ]
    figures = rollouts.figures(groups)
    assert [figures[key] for key in ("pass@1", "pass^2", "pass^3", "failed_runs")] == [0.5556, 0.4444, 0.5, 1]


def test_an_llm_user_performs_steps_and_keeps_its_strategy_private(spoken, judge):
    def script(lines):
        if len(lines) == 1:
            return {"step": {"tool": "knock"}, "strategy": "neutral", "utterance": ""}
        return {
            "strategy": "changes_mind",
            "utterance": "Get me a manager",
            "last": any("agent" in line for line in lines),
        }

    project, judge.script = Project(spoken.config), script
    project.settings.judge, project.settings.simulation = (
        judge.settings,
        SimulationSettings(environment="door.py:Door", user="judge"),
    )
    ((run,),) = rollouts.simulate(project, project.adapters.active(), "test", 1, 1)
    assert judge.questions[1][-1]["result"] == "Somebody stirs." and run.utterances[-1].strategy == "changes_mind"
    assert [fact.text for fact in run.facts if isinstance(fact, Speech) and fact.role == "user"] == ["Get me a manager"]


def test_the_shop_is_verified_on_its_final_database():
    async def play(mistake):
        world = shop.Shop().world("damaged+late+app_crash")
        customer = shop.Customer(world, Random(0))
        await customer.respond(None)
        if mistake:
            world.call("cancel_order", {"order_id": world.needs[-1].order})
        for order, (remedy, *_), _ in world.needs:
            assert not world.succeeded()
            said = (
                shop.SCRIPT["steps"][remedy][1]
                if remedy in shop.SCRIPT["steps"]
                else world.call(remedy, {"order_id": order})
            )
            answer = await customer.respond(said)
        with pytest.raises(ToolError):
            world.call("retry_payment", {"order_id": order})
        return answer.last, world.succeeded()

    assert [asyncio.run(play(mistake)) for mistake in (False, True)] == [(True, True), (True, False)]


def test_the_shops_splits_are_apart_and_the_reader_has_not_seen_its_words():
    environment = shop.Shop()
    train, test = (set(environment.tasks(split)) for split in ("train", "test"))
    assert test and not train & test and not any(kind in task for kind in shop.SCRIPT["untrained"] for task in train)
    assert list(islice(environment.examples(), 3)) == list(islice(environment.examples(), 3))
    written = "".join(path.read_text() for path in Path(__file__).parents[2].glob("scripts/reader/*.tsv")).lower()
    phrases = [text for texts in shop.SCRIPT["reactions"].values() for text in texts if len(text.split()) > 2]
    assert written and not [text for text in phrases if f"\t{text.lower()}\n" in written]


def test_an_outage_counts_against_neither_side_at_the_gate():
    def runs(*successes):
        return [[rollouts.Run(str(task), "", success=one) for one in successes] for task in range(20)]

    assert gate.compare_runs(runs(True, True), runs(True, False)).passed
    assert not gate.compare_runs(runs(True, True), runs(True, None)).passed
    assert gate.compare_runs(runs(True, None), runs(True, False)).passed
    with pytest.raises(Unavailable, match="only 1 of 20"):
        gate.compare_runs(runs(True, True), runs(False)[:1] + runs(None)[1:])
