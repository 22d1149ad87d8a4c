"""The loss against TRL's, and real training on a tiny model."""

from collections import Counter
from itertools import islice
from random import Random
from statistics import fmean

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from trl import GRPOConfig, GRPOTrainer

from oncue.agent.embedded import writer
from oncue.agent.embedded.attention import TRUNK
from oncue.agent.embedded.network import load_network
from oncue.agent.timing import Timing
from oncue.core.settings import GrpoSettings, LearnSettings, ModelSettings
from oncue.learner import trainer
from oncue.learner.cases import Case
from oncue.learner.grpo import clipped_loss, group_advantages, trajectory_advantages
from oncue.learner.lessons.lesson import Lesson
from oncue.learner.lessons.pages import Example
from oncue.learner.rewards import timing
from oncue.learner.student import Student, hidden_states
from oncue.learner.team import Team
from oncue.learner.turn_grpo.blend import Blend
from oncue.learner.turn_grpo.episode import Episode
from oncue.learner.turn_grpo.objective import TurnGrpo
from oncue.learner.turn_grpo.sampling import sample_along_references, sample_by_writing
from oncue.learner.warm_start import WarmStart
from tests.shop import call, graph_of, user

SETTINGS = LearnSettings(learning_rate=5e-3, batch_tokens=400, rank=8)
NAN = float("nan")


def start(student, objective, folder, epochs, rate=SETTINGS.learning_rate):
    stage = trainer.Stage(type(objective).__name__, 60, epochs, 60, rate)
    return trainer.Trainer(student, objective, stage, SETTINGS, folder, Team(ModelSettings()))


@pytest.fixture(autouse=True)
def short_values(monkeypatch):
    monkeypatch.setattr(writer, "MAX_VALUE_TOKENS", 12)  # a tiny model rambles


@pytest.fixture
def student(tiny_network, curriculum):
    return Student(tiny_network(), curriculum, SETTINGS)


@pytest.fixture(scope="module")
def warm_values(tiny_network, curriculum, tmp_path_factory):
    student = Student(tiny_network(), curriculum, SETTINGS)
    list(start(student, WarmStart(student, curriculum), tmp_path_factory.mktemp("warm"), 10).run())
    return [parameter.detach() for parameter in student.parameters()]


@pytest.fixture
def warm(student, warm_values):
    student._assign([value.clone() for value in warm_values])
    return student


def grpo(student, curriculum, folder, **settings):
    settings = GrpoSettings(**{"supervised": 0, "group": 8, **settings})
    return TurnGrpo(student, curriculum, settings, Blend(settings, folder, None))


def test_advantages_are_normalised_in_the_group():
    rewards = torch.tensor([[1.0, 2, 3], [0.1, 0.1, 0.1], [1, NAN, 0]])
    expected = torch.tensor([[-1.0, 0, 1], [0, 0, 0], [0, 0, 0]])
    torch.testing.assert_close(group_advantages(4 * rewards), expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(group_advantages(4 * rewards, scale=False), 4 * expected)


def test_a_trajectory_shares_one_advantage_and_skips_failed_groups():
    rewards = torch.tensor([[3.0, 0], [0, 1], [NAN, NAN]])
    assert trajectory_advantages(rewards, scale=False).tolist() == [[0.5, -0.5], [0.5, -0.5], [0, 0]]


@pytest.mark.parametrize("kl", [0, 0.3])
def test_the_gradient_is_trls_on_the_same_batch(tiny_model, tiny_network, tmp_path, kl):
    rewards = torch.rand(2, 4, generator=torch.Generator().manual_seed(0))
    lora = {"r": 8, "target_modules": ["q_proj", "v_proj", "down_proj"], "init_lora_weights": False}
    options = {"num_generations": 4, "per_device_train_batch_size": 8, "max_completion_length": 5, "beta": kl}
    (network := tiny_network()).model.cpu()
    network.tokenizer.pad_token = network.tokenizer.eos_token
    theirs = GRPOTrainer(
        str(tiny_model),
        lambda completions, **_: rewards.flatten().tolist(),
        GRPOConfig(str(tmp_path), use_cpu=True, bf16=False, report_to="none", **options),
        Dataset.from_list([{"prompt": "unused"}] * 2),
        processing_class=network.tokenizer,
        peft_config=LoraConfig(**lora),
    )
    theirs.model.train()
    theirs.current_gradient_accumulation_steps = 1
    prompts = ["I want a refund"] * 4 + ["Send 3 of K12 tomorrow, express"] * 4
    batch = theirs._generate_and_score_completions([{"prompt": prompt} for prompt in prompts])
    kept = batch["completion_mask"].bool()

    # Ours: a prompt is one trunk, and its completions are branches.
    adapter = get_peft_model(network.model, LoraConfig(**lora))
    adapter.load_state_dict(theirs.model.state_dict())

    def log_probs():
        found = []
        for rows in (range(4), range(4, 8)):
            trunk = batch["prompt_ids"][rows[0]][batch["prompt_mask"][rows[0]].bool()].tolist()
            size, before = len(trunk), []
            page = Example(trunk, list(range(size)), [TRUNK] * size, [0] * size)
            for row in rows:
                tokens = batch["completion_ids"][row][kept[row]].tolist()
                before += [size - 1, *range(len(page.tokens), len(page.tokens) + len(tokens) - 1)]
                page.tokens += tokens
                page.positions += range(size, size + len(tokens))
                page.branches += [row + 1] * len(tokens)
                page.forks += [size] * len(tokens)
            logits = network.model.get_output_embeddings()(hidden_states(network, [page])[0][before])
            found.append(logits.log_softmax(-1)[range(len(before)), page.tokens[size:]])
        return torch.cat(found)

    ours = log_probs()
    with torch.no_grad(), adapter.disable_adapter():
        reference = log_probs() if kl else None
    old = ours.detach() + torch.linspace(-0.5, 0.5, len(ours))  # so that some ratios are clipped
    advantages = group_advantages(rewards).view(8, 1).expand(kept.shape)[kept]
    clipped_loss(ours, old, advantages, 0.2, reference, kl).mean().backward()
    batch["old_per_token_logps"] = torch.zeros(kept.shape).masked_scatter(kept, old)
    theirs.compute_loss(theirs.model, batch).backward()

    gradients = [{n: p.grad for n, p in m.named_parameters() if p.requires_grad} for m in (adapter, theirs.model)]
    assert len(gradients[0]) == 12 and all(gradient.norm() > 1e-3 for gradient in gradients[0].values())
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("more", [{}, {"level": "trajectory"}, {"updates": 2, "kl": 0.01, "scale": True}])
def test_the_reward_rises_and_falls_when_its_sign_is_flipped(student, curriculum, tmp_path, sign, more):
    def reward():
        measure = grpo(student, curriculum, tmp_path, rewards={"timing": 1})
        episodes = [episode for number in range(40) for episode in measure.draw(number, Random(number), 0)]
        with torch.no_grad():
            measure.loss(episodes)
        return measure.figures(episodes)["reward"], fmean(timing(turn, []) for one in episodes for turn in one.turns)

    list(start(student, WarmStart(student, curriculum), tmp_path, 1).run())
    before, never_acting = reward()
    objective = grpo(student, curriculum, tmp_path, rewards={"timing": sign}, **more)
    list(start(student, objective, tmp_path, 3, rate=2e-3).run())
    after = reward()[0]
    assert sign * (after - before) > 0.2 and sign * (after - never_acting) > 0.05


@pytest.mark.parametrize("sign", [1, -1])
def test_the_payoff_makes_suggestions_timelier_and_its_opposite_worse(student, curriculum, tmp_path, sign):
    def f1():
        measure = grpo(student, curriculum, tmp_path)
        episodes = [episode for number in range(40) for episode in measure.draw(number, Random(number), 0)]
        with torch.no_grad():
            measure.loss(episodes)
        pairs = [
            (turn, one) for e in episodes for turn, group in zip(e.turns, e.decisions, strict=True) for one in group
        ]
        ready = {(n, proposal.tool) for n, (_, decision) in enumerate(pairs) for proposal in decision if proposal.ready}
        due = {
            (n, reference.tool) for n, (turn, _) in enumerate(pairs) for reference in turn.references if reference.open
        }
        return 2 * len(ready & due) / (len(ready) + len(due))

    list(start(student, WarmStart(student, curriculum), tmp_path, 2).run())
    before = f1()
    list(start(student, grpo(student, curriculum, tmp_path, rewards={"payoff": sign}), tmp_path, 3, rate=2e-3).run())
    assert sign * (f1() - before) > 0.1


def test_a_users_own_reward_steers_the_arguments_that_are_written(warm, curriculum, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def express(turn, decision):\n"
        "    return bool(turn.references) * sum(one.arguments.get('speed') == 'express' for one in decision)\n"
    )
    objective = grpo(warm, curriculum, tmp_path, rewards={"mine.py:express": 1, "timing": 2}, scale=True)

    def speeds():
        with torch.no_grad():
            episodes = [episode for number in range(30) for episode in objective.draw(number, Random(number), 0)]
            objective.prepare(episodes)
        decisions = [decision for episode in episodes for group in episode.decisions for decision in group]
        counts = Counter(one.arguments.get("speed") for decision in decisions for one in decision)
        return counts["express"] / (counts["express"] + counts["standard"])

    before = speeds()
    list(start(warm, objective, tmp_path, 1, rate=2e-3).run())
    assert speeds() > before + 0.2


def lookup_episode(renderer):
    facts = graph_of(user("I'm Ada Stone"), call("find_customer", name="Ada Stone")).facts
    lesson = Lesson(renderer, Case(facts))
    return Episode(lesson, lesson.examples[0], torch.Generator().manual_seed(0), 0)


def test_both_samplers_draw_a_value_as_often_as_its_trained_probability_says(warm, renderer):
    lexicon = writer.Lexicon(warm.network.tokenizer, warm.network.model.config.vocab_size)
    members, firsts = 300, []
    for written in (False, True):
        episode = lookup_episode(renderer)
        episode.lesson.add_references()
        with torch.no_grad():
            episode.sample_timings(output := warm([episode.page])[0], members)
            ready = {(0, "find_customer"): range(members)}
            if written:
                sample_by_writing(episode, ready, warm, lexicon)
            else:
                sample_along_references(episode, ready, warm, output, lexicon)
            chances = episode.log_probs(warm, warm([episode.page])[0])[episode.labels.numel() :].exp()
        first = {
            pick.member: (pick.token, chance) for pick, chance in reversed([*zip(episode.picks, chances, strict=True)])
        }
        firsts.append(Counter(token for token, _ in first.values()))
        for token, chance in first.values():
            assert firsts[-1][token] / len(first) == pytest.approx(chance.item(), abs=0.08)
    assert max(firsts[0].values()) > 0.15 * members


@pytest.mark.parametrize("rewards", [{"timing": 1}, {"operator:is_": 1}])
def test_with_unchanged_weights_the_ratio_is_one_under_a_grammar(warm, curriculum, tmp_path, rewards):
    objective = grpo(warm, curriculum, tmp_path, rewards=rewards, kl=0.1)
    episodes = [episode for number in range(6) for episode in objective.draw(number, Random(number), 0)]
    objective.loss(objective.prepare(episodes))
    assert any(episode.picks for episode in episodes)
    for episode in episodes:
        again = episode.log_probs(warm, warm([episode.page])[0])
        assert again.isfinite().all()
        torch.testing.assert_close((again, again), (episode.old, episode.reference), atol=1e-3, rtol=0)


@pytest.mark.parametrize("rewards", [{"payoff": 1}, {"operator:is_": 1}])
def test_both_samplers_train_in_bfloat16(tiny_model, curriculum, tmp_path, rewards):
    student = Student(load_network(ModelSettings(name=str(tiny_model), dtype="bfloat16")), curriculum, SETTINGS)
    objective = grpo(student, curriculum, tmp_path, rewards=rewards)
    figures = next(start(student, objective, tmp_path, 1).run())
    assert figures["groups_that_acted"] and abs(figures["loss"]) < 10


def test_a_policy_that_only_waits_gets_no_signal_and_no_gradient(student, curriculum, tmp_path):
    student.head.bias.data[:] = -40
    objective = grpo(student, curriculum, tmp_path)
    episodes = objective.draw(0, Random(0), 0)
    objective.loss(episodes).backward()
    assert (episodes[0].labels == Timing.WAIT).all() and objective.figures(episodes)["groups_with_signal"] == 0
    assert not any(parameter.grad.any() for parameter in student.parameters() if parameter.grad is not None)


def test_recomputing_activations_gives_the_same_adapter(curriculum, tiny_network, tmp_path, monkeypatch):
    def three_updates(limit):
        monkeypatch.setattr(trainer, "_RECOMPUTE_ABOVE", limit)
        student = Student(tiny_network(), curriculum, SETTINGS)
        objective = grpo(student, curriculum, tmp_path, supervised=1, kl=0.1)
        return list(islice(start(student, objective, tmp_path, 1).run(), 3)), student.adapter.state_dict()

    torch.testing.assert_close(three_updates(0), three_updates(10**6))
