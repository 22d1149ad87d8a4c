"""The demo's project folder, and rebuilding the starter adapter."""

import json
import shutil
import sys
from pathlib import Path

import yaml

from oncue.demo.conversations import READS, WRITES, conversation
from oncue.learner.importing.files import read_rows
from oncue.learner.importing.store import Tally, store
from oncue.learner.live.experience import Experience
from oncue.learner.plan import Plan
from oncue.storage.project import Project

STARTER = Path(__file__).with_name("adapter")
_CONVERSATIONS, _KEPT = 6000, 1200


def open_project(folder: Path) -> Project:
    """An ordinary project, which every other command works on too."""
    config = folder / "oncue.yaml"
    if not config.exists():
        folder.mkdir(parents=True, exist_ok=True)
        asked = {tool: {"consent": True} for tool in WRITES}
        rules = {tool: {"mode": "auto", "repeatable": True} for tool in READS} | asked
        tools = [{"mcp": [sys.executable, "-m", "oncue.demo.shop", "shop.db"]}]
        learn = {
            "rank": 8,
            "epochs": 1,
            "grpo": {"epochs": 0},
            "second_opinion": {"networks": 0},  # which would take the starter past 10 MB
            "live": {"epochs": 1, "learning_rate": 1e-4, "older_share": 0.5},
        }
        settings = {"tools": tools, "rules": rules, "canary": {"share": 0}, "learn": learn}
        config.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
    return Project(config)


def install_starter(project: Project) -> None:
    if project.adapters.active() is None:
        draft = shutil.copytree(STARTER, project.state / "starter", dirs_exist_ok=True, copy_function=shutil.copyfile)
        # Some of what it was trained on, for a later run to keep in its mix and for the gate to judge by.
        write_examples(past := project.state / "examples.jsonl", _KEPT)
        store(read_rows(past, sys.exit), project.log, project.catalog, sys.exit, Tally())
        past.unlink()
        Plan.draw_up(project, Experience(project)).save(draft)
        project.adapters.promote(project.adapters.publish(draft), "the starter")


def write_examples(path: Path, count: int = _CONVERSATIONS) -> None:
    path.write_text("".join(f"{json.dumps(conversation(number))}\n" for number in range(count)))
