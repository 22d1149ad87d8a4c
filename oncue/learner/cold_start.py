"""Before an adapter writes replies: plain supervised fine-tuning on the logged replies and calls, by TRL."""

from pathlib import Path
from random import Random

from oncue.core.settings import LearnSettings
from oncue.learner.curriculum import Curriculum
from oncue.learner.examples import Lesson
from oncue.learner.student import Student

_MOST_CONVERSATIONS = 2000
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


def cold_start(student: Student, curriculum: Curriculum, settings: LearnSettings, scratch: Path) -> dict[str, float]:
    from datasets import Dataset, disable_progress_bars  # both are slow to import, and most projects need neither
    from transformers import PrinterCallback
    from trl.trainer.sft_config import SFTConfig
    from trl.trainer.sft_trainer import SFTTrainer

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
        loss = trainer.train().training_loss
    return {"sequences": len(rows), "loss": round(loss, 4)}
