"""Before an adapter writes replies: plain supervised fine-tuning on the logged replies and calls, by TRL."""

import time
from pathlib import Path
from random import Random
from typing import Any

from oncue.core.settings import LearnSettings
from oncue.learner.lessons.curriculum import Curriculum
from oncue.learner.lessons.lesson import Lesson
from oncue.learner.student import Student
from oncue.learner.team import Team
from oncue.learner.workers import Report

_MOST_CONVERSATIONS = 2000
_SHARE_OF_TIME = 0.25  # of the warm start's limit, on top of it
_IGNORED = -100


def sequences(curriculum: Curriculum, seed: int) -> list[dict[str, list[int]]]:
    """The served token ids, with a label only where the agent wrote. No chat template is involved."""
    cases = Random(seed).sample(curriculum.cases, min(len(curriculum.cases), _MOST_CONVERSATIONS))
    pages = [(page, {*page.written}) for case in cases for page in Lesson(curriculum.renderer, case).examples]
    return [
        {
            "input_ids": page.tokens,
            "labels": [token if n in written else _IGNORED for n, token in enumerate(page.tokens)],
        }
        for page, written in pages
        if written
    ]


def cold_start(
    student: Student, curriculum: Curriculum, settings: LearnSettings, scratch: Path, team: Team, report: Report
) -> dict[str, float]:
    from datasets import Dataset, disable_progress_bars  # both are slow to import, and most projects need neither
    from transformers import PrinterCallback, TrainerCallback
    from trl.trainer.sft_config import SFTConfig
    from trl.trainer.sft_trainer import SFTTrainer

    class Timer(TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            done = max(state.global_step / state.max_steps, team.from_leader(time.monotonic() - started) / seconds)
            control.should_training_stop |= done >= 1
            report("Cold start", min(1, done), "")

    started, seconds = time.monotonic(), 60 * settings.max_minutes * _SHARE_OF_TIME
    rows, network = sequences(curriculum, settings.seed), student.network
    tokens = sum(len(row["input_ids"]) for row in rows)
    disable_progress_bars()
    config = SFTConfig(
        str(scratch),
        num_train_epochs=1,
        learning_rate=settings.learning_rate,
        per_device_train_batch_size=max(1, min(settings.batch_tokens, 2048) * len(rows) // tokens),
        max_length=None,
        bf16=False,
        use_cpu=network.device.type == "cpu",
        seed=settings.seed,
        save_strategy="no",
        logging_strategy="no",
        report_to=[],
        disable_tqdm=True,
        accelerator_config={"use_configured_state": True},
    )
    with student.as_stock_model() as model:
        trainer = SFTTrainer(model, config, train_dataset=Dataset.from_list(rows), processing_class=network.tokenizer)
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(Timer())
        loss = trainer.train().training_loss
    return {"sequences": len(rows), "loss": round(loss, 4)}
