"""FACA against outcome-only GRPO on the simulated shop, with a model of about a million parameters.

All arms share one cold start, the same tasks for each seed, and one budget of steps. Each of the two methods gets the
best of the same optimiser settings, chosen on training tasks and on two other seeds. The last line is JSON.
"""

import argparse
import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory

import torch
import yaml
from datasets import Dataset
from matplotlib.figure import Figure
from tokenizers import ByteLevelBPETokenizer
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer

from oncue.agent.reactions import NO_REACTION
from oncue.learner import training
from oncue.learner.finishing import Yardstick, finish
from oncue.learner.importing.files import read_rows
from oncue.learner.importing.store import Tally, store
from oncue.learner.live.experience import Experience
from oncue.learner.plan import Plan
from oncue.learner.progress import Progress
from oncue.learner.simulation import rollouts
from oncue.learner.simulation.engines import student_engine
from oncue.learner.simulation.segment_grpo import SegmentGrpo, private_labels, reader_labels
from oncue.learner.simulation.shop import Shop
from oncue.learner.team import Team
from oncue.learner.trainer import Stage, Trainer
from oncue.storage.project import Project

TASKS, GROUP = 4, 8
STEPS = 20  # by 40, outcome-only GRPO is near the ceiling, and the tasks no longer tell the two apart
SEEDS, TUNING_SEEDS = (1, 2, 3), (0, 4)
PACES = ((1e-3, 1), (2e-3, 1), (3e-3, 1), (5e-4, 3), (1e-3, 3))  # a learning rate, and the updates on each batch
TEST_TASKS, RUNS = 100, 3
SETTINGS = {
    "tools": [{"file": "tools.json"}],
    "model": {"name": "model", "dtype": "float32"},
    "replies": "own",
    "learn": {"epochs": 1, "learning_rate": 2e-3, "batch_tokens": 1500, "grpo": {"epochs": 0}},
}


def shifted(run):
    """Each segment gets the reaction to the one before it."""
    labels = private_labels(run)
    return [NO_REACTION, *labels[:-1]]


def randomised(run):
    """Reactions of the same kinds, drawn with no regard to this rollout."""
    kinds = [("confirms", 1), ("neutral", 0), ("challenges", -1)]
    drawn = Random(run.seed).choices(kinds, [0.4, 0.15, 0.45], k=len(run.replies))
    return [
        label._replace(kind=kind, polarity=sign) for label, (kind, sign) in zip(private_labels(run), drawn, strict=True)
    ]


ARMS = {  # λ, and where reactions come from
    "outcome": (0, lambda: private_labels),
    "faca": (0.5, lambda: private_labels),
    "reader": (0.5, reader_labels),
    "shifted": (0.5, lambda: shifted),
    "randomised": (0.5, lambda: randomised),
    "lambda -0.5": (-0.5, lambda: private_labels),
    "lambda 0.1": (0.1, lambda: private_labels),
}


def pretrain(examples, folder):
    """A base model that knows the shop's language, as a real one knows English. It sees only the clerk's logs."""

    def text(message):
        if calls := message.get("tool_calls"):
            name, order = calls[0]["function"]["name"], json.loads(calls[0]["function"]["arguments"])["order_id"]
            return f"Action: {name.replace('_', ' ')}\norder id: {order}\n\n"
        role = {"user": "Customer", "assistant": "Agent", "tool": "Error" if message.get("is_error") else "Result"}
        return f"{role[message['role']]}: {message['content']}\n"

    texts = ["<s>" + "".join(map(text, example["messages"])) for example in examples]
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(texts, 1500, special_tokens=["<s>"], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=trained._tokenizer, eos_token="<s>")
    torch.manual_seed(0)
    sizes = {"hidden_size": 160, "intermediate_size": 448, "num_attention_heads": 4, "num_key_value_heads": 4}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=2, **sizes))
    plain = {"bf16": False, "use_cpu": True, "report_to": [], "save_strategy": "no", "disable_tqdm": True}
    config = SFTConfig(str(folder), num_train_epochs=4, learning_rate=3e-3, warmup_steps=30, logging_steps=250, **plain)
    SFTTrainer(model, config, train_dataset=Dataset.from_dict({"text": texts}), processing_class=tokenizer).train()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def open_project(folder):
    project = Project(folder / "oncue.yaml")
    project.settings = project.settings.model_validate(
        project.settings.model_dump() | {"simulation": {"environment": "shop"}}
    )
    return project


def cold_start(folder):
    folder.mkdir(parents=True, exist_ok=True)
    examples = list(Shop().examples())
    if not (folder / "model/tokenizer.json").exists():
        pretrain(examples, folder / "model")
    (folder / "tools.json").write_text(json.dumps(Shop.tools))
    (folder / "oncue.yaml").write_text(yaml.safe_dump(SETTINGS))
    (folder / "examples.jsonl").write_text("".join(f"{json.dumps(one)}\n" for one in islice(examples, 1000)))
    project = Project(folder / "oncue.yaml")
    if not project.adapters.active():
        store(read_rows(folder / "examples.jsonl", sys.exit), project.log, project.catalog, sys.exit, Tally())
        course = training.Course(Plan.draw_up(project, found := Experience(project)), found.cases("train"))
        draft = training.train(project, course, folder / "run", Progress(), Team(project.settings.model))
        project.adapters.promote(project.adapters.publish(draft))


def run_arm(folder, name, seed, pace, steps):
    """Its curve of success in training, and its figures as served. A finished arm is kept, so that a run can resume."""
    rate, updates = pace
    if (kept := folder / f"{name} {seed} {rate} {updates} {steps}.json").exists():
        return json.loads(kept.read_text())
    torch.set_num_threads(1)
    project = open_project(folder)
    settings, (weight, label) = project.settings.learn, ARMS[name]
    settings.seed, settings.faca = (
        seed,
        settings.faca.model_copy(update={"weight": weight, "tasks": TASKS, "group": GROUP, "updates": updates}),
    )
    plan = Plan.draw_up(project, found := Experience(project)).model_copy(update={"parent": project.adapters.active()})
    student, curriculum = training.enrol(project, training.Course(plan, found.cases("train")[:200]))
    engine = partial(student_engine, project, student)
    objective = SegmentGrpo(student, curriculum.renderer, rollouts.Simulator(project), settings, engine, label())
    with TemporaryDirectory(dir=folder) as scratch:
        stage, team = Stage("faca", steps or 1, 1, float("inf"), rate), Team(project.settings.model)
        batches = list(Trainer(student, objective, stage, settings, Path(scratch), team).run()) if steps else []
        draft = finish(project, plan, student, curriculum, {}, Yardstick(), Path(scratch, "draft"), print)
        version = project.adapters.publish(draft)
    splits = ["train"] if seed in TUNING_SEEDS else ["test", "long", "unseen"] if seed == SEEDS[0] else ["test"]
    result = {
        split: rollouts.figures(
            rollouts.simulate(project, version, split, RUNS if split == "test" else 1, TEST_TASKS, seed)
        )
        for split in splits
    }
    result["curve"] = [round(batch["success"], 3) for batch in batches]
    result["telemetry"] = {key: round(fmean(batch[key] for batch in batches), 3) for key in (batches or [{}])[0]}
    kept.write_text(json.dumps(result))
    print(name, seed, pace, steps, {split: result[split]["pass@1"] for split in splits}, file=sys.stderr, flush=True)
    return result


def plot(results, path, count):
    figure = Figure((6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, label in (("outcome", "Outcome only"), ("faca", "FACA, private labels"), ("reader", "FACA, the reader")):
        steps, curves = range(1, count + 1), list(zip(*(results[name, seed]["curve"] for seed in SEEDS), strict=True))
        axes.plot(steps, list(map(fmean, curves)), label=label)
        axes.fill_between(steps, list(map(min, curves)), list(map(max, curves)), alpha=0.15)
    axes.set(xlabel=f"Steps of {TASKS * GROUP} rollouts", ylabel="Success of sampled rollouts", ylim=(0, 1))
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build/benchmarks/faca"), help="delete it to start afresh")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--steps", type=int, default=STEPS)
    steps = (options := parser.parse_args()).steps
    cold_start(folder := options.folder.resolve())
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:

        def run(arms):
            started = {key: pool.submit(run_arm, folder, *arm) for key, arm in arms.items()}
            return {key: future.result() for key, future in started.items()}

        choices = [(name, pace) for name in ("outcome", "faca") for pace in PACES]
        trials = run({(name, pace, seed): (name, seed, pace, steps) for name, pace in choices for seed in TUNING_SEEDS})
        tuned = {one: fmean(trials[*one, seed]["train"]["pass@1"] for seed in TUNING_SEEDS) for one in choices}
        control, ours = (max(PACES, key=lambda pace, name=name: tuned[name, pace]) for name in ("outcome", "faca"))
        seeds = {name: SEEDS if name in ("outcome", "faca", "reader") else SEEDS[:1] for name in ARMS}
        arms = {
            (name, seed): (name, seed, control if name == "outcome" else ours, steps)
            for name in ARMS
            for seed in seeds[name]
        }
        results = run(arms | {("cold start", 1): ("outcome", 1, control, 0)})
    plot(results, folder / "curves.png", steps)
    success = {name: 100 * fmean(results[name, seed]["test"]["pass@1"] for seed in SEEDS) for name in list(ARMS)[:3]}
    gain = success["faca"] - success["outcome"]
    figures = {
        "gain_points": round(gain, 1),
        "reader_share": round((success["reader"] - success["outcome"]) / gain, 3) if gain else None,
        "by_seed": {name: [results[name, seed]["test"]["pass@1"] for seed in SEEDS] for name in success},
        f"pass^{RUNS}": {
            name: round(fmean(results[name, s]["test"][f"pass^{RUNS}"] for s in SEEDS), 3) for name in success
        },
        "first_seed": {
            name: {split: found[split]["pass@1"] for split in ("test", "long", "unseen")}
            for (name, seed), found in results.items()
            if seed == SEEDS[0]
        },
        "tuning": {f"{name} {pace}": round(found, 3) for (name, pace), found in tuned.items()},
        "telemetry": results["faca", SEEDS[0]]["telemetry"],
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
