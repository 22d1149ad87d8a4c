"""Compare GRPO's rewards with more supervised training, all from one warm start and for the same CPU time.

The last line is JSON: for each arm its figures on valid.jsonl, and its paired difference from the first arm.
All arms have one learning rate, and the GRPO arms keep the supervised anchor.
"""

import argparse
import json
import sys
import time
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from oncue.cli.display import progress
from oncue.core.settings import GrpoSettings
from oncue.learner.finishing import Yardstick, finish
from oncue.learner.importing.files import read_rows
from oncue.learner.importing.store import Tally, store
from oncue.learner.live.experience import Experience
from oncue.learner.plan import Plan
from oncue.learner.scoring.evaluation import evaluate
from oncue.learner.team import Team
from oncue.learner.trainer import Stage, Trainer
from oncue.learner.training import Course, enrol
from oncue.learner.turn_grpo.blend import Blend
from oncue.learner.turn_grpo.objective import TurnGrpo
from oncue.learner.warm_start import WarmStart
from oncue.storage.project import Project

BLEND = {"timing": 1, "consistency": 1}
arm = partial(GrpoSettings, group=8, scale=True, supervised=0.25)
ARMS = {
    "supervised": None,
    "default": GrpoSettings(),
    "timing": arm(rewards={"timing": 1}),
    "consistency": arm(rewards={"consistency": 1}),
    "blended": arm(rewards=BLEND),
    "stage-aware": arm(rewards={"timing": 1}, late_rewards={"consistency": 1}),  # with no judge, in RULER's place
    "trajectory": arm(rewards=BLEND, level="trajectory"),
}


def run_arm(project, course, held_out, folder, name, minutes, report):
    """Returns the version of its adapter. The warm start is trained once, and then read from its checkpoint."""
    (student, curriculum), settings, grpo = enrol(project, course), course.plan.settings, ARMS[name]

    def train(objective, folder, *budget):
        stage, team = Stage(budget[0], len(curriculum), *budget[1:]), Team(project.settings.model)
        trainer = Trainer(student, objective, stage, settings, folder, team, clock=time.process_time)
        for _ in trainer.run():
            report(f"{name}: {stage.name}", trainer.done, f"{trainer.visits} conversations")

    supervised = WarmStart(student, curriculum)
    train(supervised, folder, "warm_start", settings.epochs, settings.max_minutes, settings.learning_rate)
    (folder / name).mkdir(exist_ok=True)
    objective = TurnGrpo(student, curriculum, grpo, Blend(grpo, folder, None)) if grpo else supervised
    # Under one name, every arm meets the same conversations in the same order.
    train(objective, folder / name, "second", float("inf"), minutes, settings.grpo.learning_rate)
    return project.adapters.publish(
        finish(
            project, course.plan, student, curriculum, {}, Yardstick.of(course.plan, held_out), folder / "draft", report
        )
    )


def compare(options, folder):
    project = Project.create(folder / "oncue.yaml", [options.data / "tools.json"])
    project.settings.learn.epochs = options.epochs
    rows = islice(read_rows(options.data / "train.jsonl", sys.exit), options.conversations)
    store(rows, project.log, project.catalog, sys.exit, Tally())
    logs = [row.transcript.events() for row in islice(read_rows(options.data / "valid.jsonl", sys.exit), options.valid)]
    course = Course(Plan.draw_up(project, experience := Experience(project)), experience.cases("train"))
    held_out = experience.cases("calibration") + experience.cases(
        "gate"
    )  # nothing is promoted here, and a subset's splits are small
    with progress() as report:
        versions = [run_arm(project, course, held_out, folder, name, options.minutes, report) for name in options.arms]
        results = evaluate(project, versions, logs, report)
    return {
        name: {key: result[key] for key in ("metrics", "difference") if key in result}
        for name, result in zip(options.arms, results, strict=True)
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data/abcd"))
    parser.add_argument("--conversations", type=int, default=450, help="to import from train.jsonl")
    parser.add_argument("--valid", type=int, help="how many of valid.jsonl to score")
    parser.add_argument("--epochs", type=int, default=1, help="of the warm start")
    parser.add_argument("--minutes", type=float, default=2, help="of CPU time, for each arm")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--folder", type=Path, help="a new folder in which to keep the project and its adapters")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        (folder := arguments.folder or Path(scratch)).mkdir(exist_ok=True)
        print(json.dumps(compare(arguments, folder)))
