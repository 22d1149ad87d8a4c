"""The demo's project folder, and rebuilding the starter adapter."""

import json
import shutil
import sys
from pathlib import Path

import yaml

from oncue.demo.conversations import READS, WRITES, conversation
from oncue.storage.project import Project

STARTER = Path(__file__).with_name("adapter")
_CONVERSATIONS = 6000


def open_project(folder: Path) -> Project:
    """An ordinary project, which every other command works on too."""
    config = folder / "oncue.yaml"
    if not config.exists():
        folder.mkdir(parents=True, exist_ok=True)
        rules = {tool: {"mode": "auto"} for tool in READS} | {tool: {"consent": True} for tool in WRITES}
        tools = [{"mcp": [sys.executable, "-m", "oncue.demo.shop", "shop.db"]}]
        settings = {"tools": tools, "rules": rules, "learn": {"rank": 8, "epochs": 1, "grpo": {"epochs": 0}}}
        config.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
    return Project(config)


def install_starter(project: Project) -> None:
    if project.adapters.active() is None:
        draft = shutil.copytree(STARTER, project.state / "starter", dirs_exist_ok=True, copy_function=shutil.copyfile)
        project.adapters.promote(project.adapters.publish(draft))


def write_examples(path: Path) -> None:
    path.write_text("".join(f"{json.dumps(conversation(number))}\n" for number in range(_CONVERSATIONS)))
