"""Turns trained per second: Oncue's GRPO against TRL's GRPOTrainer, with the same model, turns, LoRA and G = 8.

Ours is otherwise the default second stage, with sampled arguments and the supervised anchor, from a short warm start.
TRL gets the same compact prompts, and writes only two tokens for each decision, which is in its favour.
"""

import argparse
import json
import os
import sys
import time
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read on import

import torch
from datasets import Dataset
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from oncue.agent.embedded.network import load_network
from oncue.core.graph import fold
from oncue.core.settings import LearnSettings, ModelSettings
from oncue.learner.cases import Case
from oncue.learner.importing.files import read_rows
from oncue.learner.lessons.curriculum import Curriculum
from oncue.learner.lessons.lesson import Lesson
from oncue.learner.student import Student
from oncue.learner.team import Team
from oncue.learner.trainer import Stage, Trainer
from oncue.learner.turn_grpo.blend import Blend
from oncue.learner.turn_grpo.objective import TurnGrpo
from oncue.learner.warm_start import WarmStart
from oncue.tools.catalog import read_tools

SETTINGS = LearnSettings(grpo={"group": 8})


def ours(student, curriculum, folder):
    """Turns a second over one epoch."""
    grpo, count, team = SETTINGS.grpo, len(curriculum), Team(ModelSettings())
    stage = Stage("warm_start", count, 1, 60, SETTINGS.learning_rate)
    list(Trainer(student, WarmStart(student, curriculum), stage, SETTINGS, folder, team).run())
    objective = TurnGrpo(student, curriculum, grpo, Blend(grpo, folder, None))
    trainer = Trainer(student, objective, Stage("grpo", count, 1, 60, grpo.learning_rate), SETTINGS, folder, team)
    started = time.perf_counter()
    list(trainer.run())
    return trainer.totals["groups"] / (time.perf_counter() - started)


def stock(student, prompts, folder):
    """Turns a second, one turn a step. The first step warms up, and is not timed."""
    network, ends = student.network, []

    class Clock(TrainerCallback):
        def on_step_end(self, *_, **__):
            ends.append(time.perf_counter())

    config = GRPOConfig(
        str(folder),
        num_generations=SETTINGS.grpo.group,
        per_device_train_batch_size=SETTINGS.grpo.group,
        max_completion_length=2,
        num_train_epochs=1,
        shuffle_dataset=False,
        activation_checkpointing=False,
        use_cpu=network.device.type == "cpu",
        bf16=network.dtype == torch.bfloat16,
        model_init_kwargs={"dtype": network.dtype},
        save_strategy="no",
        report_to="none",
    )
    trainer = GRPOTrainer(
        ModelSettings().name,
        lambda completions, **_: [len(text) for text in completions],
        config,
        Dataset.from_list([{"prompt": prompt} for prompt in prompts]),
        peft_config=student.adapter.peft_config["default"],
        callbacks=[Clock()],
    )
    with redirect_stdout(sys.stderr):
        trainer.train()
    return (len(ends) - 1) / (ends[-1] - ends[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data/abcd"), help="tools.json and train.jsonl")
    parser.add_argument("--conversations", type=int, default=40)
    parser.add_argument("--stock-turns", type=int, default=12, help="of their turns, spread evenly by length, for TRL")
    options = parser.parse_args()
    rows = islice(read_rows(options.data / "train.jsonl", sys.exit), options.conversations)
    conversations = [Case(fold("", row.transcript.events()).facts) for row in rows]
    catalog = {tool.name: tool for tool in read_tools(options.data / "tools.json")}
    network = load_network(ModelSettings())
    curriculum = Curriculum(conversations, catalog, network, SETTINGS)
    student, renderer = Student(network, curriculum, SETTINGS), curriculum.renderer

    pages = [page for case in conversations for page in Lesson(renderer, case).examples]
    turns = sorted((page.tokens[: probe.index + 1] for page in pages for probe in page.probes), key=len)
    sample = [turns[int((place + 0.5) * len(turns) / options.stock_turns)] for place in range(options.stock_turns)]
    Random(0).shuffle(sample)
    with TemporaryDirectory() as folder:
        fast = ours(student, curriculum, Path(folder))
        slow = stock(student, [renderer.decode(tokens) for tokens in [turns[len(turns) // 2], *sample]], Path(folder))
    figures = {"speedup": fast / slow, "turns_per_second": fast, "trl_turns_per_second": slow, "turns": len(turns)}
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
