"""Learning from live traffic: train on some conversations, serve others to a stand-in operator, and learn again.

The last line is JSON.
"""

import argparse
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import yaml
from servers import KEY, ONCUE, server
from stand_in import operate

from oncue.agent.phrases import Phrases
from oncue.client import Client
from oncue.learner import training
from oncue.learner.importing.files import read_rows
from oncue.learner.job import learn
from oncue.storage.project import Project

ABLATIONS = {
    "reactions_alone": {"live": {"signals": ["reactions"]}},
    "by_hand_alone": {"live": {"signals": ["by_hand"]}, "grpo": {"epochs": 0}},
    "thresholds_alone": {"live": {"epochs": 1e-6, "learning_rate": 1e-12}, "grpo": {"epochs": 0}},
}


def serve_traffic(folder, transcripts, **habits):
    with (
        server(folder / "oncue.yaml") as port,
        Client(f"http://127.0.0.1:{port}", KEY) as client,
        ThreadPoolExecutor(8) as pool,
    ):
        list(pool.map(lambda transcript: operate(client, transcript, **habits), transcripts))


def oncue(folder, *arguments):
    return subprocess.run(
        [*ONCUE, *map(str, arguments)], cwd=folder, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def once(path, work):
    """Each finished step is kept, so that a run can resume."""
    if not path.exists():
        path.write_text(json.dumps(work()))
    return json.loads(path.read_text())


def branch(source, target, learn=None):
    if not target.exists():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("step-*"))
        settings = yaml.safe_load((target / "oncue.yaml").read_text()) | {"learn": learn}
        (target / "oncue.yaml").write_text(yaml.safe_dump(settings))
    return target


def evaluate(folder, version, valid):
    return once(
        folder / f"step-{version}.json", lambda: json.loads(oncue(folder, "eval", valid, "--policy", version, "--json"))
    )


def cycle(folder, valid):
    job = once(folder / "step-learn.json", lambda: json.loads(oncue(folder, "learn", "--json")))
    return job, evaluate(folder, job["version"], valid)


def retuned(folder, valid):
    """A cycle that keeps the parent's second opinion, as its settings keep the parent's weights."""
    project = Project(folder / "oncue.yaml")
    kept = Phrases.load(project.adapters.folder(project.adapters.active()))
    with patch.object(training, "train_phrases", return_value=kept):
        once(folder / "step-learn.json", lambda: learn(project, lambda *_: None).model_dump(mode="json"))
    return cycle(folder, valid)


def compared(before, job, after):
    """A drop that is bought with recall, or that the gate refuses, is none."""
    drop = 1 - after["tool"]["false_per_conversation"] / before["tool"]["false_per_conversation"]
    counts = after["tool"]["recall"] >= before["tool"]["recall"] and job["status"] in ("promoted", "in canary")
    return {
        "false_drop": round(drop, 3) if counts else None,
        **{key: after["tool"][key] for key in ("recall", "f1", "false_per_conversation")},
        "exact_f1": after["exact"]["f1"],
        "verdict": job["status"],
    }


def rejecting(source, folder, transcripts, valid):
    """One more cycle, in which the operator rejects every card of the second commonest tool."""
    job, before = cycle(source, valid)
    tool, project = list(before["per_tool"])[1], Project(branch(source, folder) / "oncue.yaml")
    once(
        folder / "step-traffic.json",
        lambda: [project.adapters.promote(job["version"]).id, serve_traffic(folder, transcripts, disliked=tool)],
    )
    job, after = cycle(folder, valid)

    def counts(found, wanted):
        rows = [(row["calls"], row["tool"]) for name, row in found["per_tool"].items() if wanted(name)]
        timely = sum(calls * row["recall"] for calls, row in rows)
        return (
            timely,
            timely + sum(row["false_per_conversation"] for _, row in rows) * found["conversations"],
            sum(c for c, _ in rows),
        )

    suggestions = [round(counts(found, tool.__eq__)[1]) for found in (before, after)]
    others = [
        round(2 * timely / (made + calls), 3)
        for timely, made, calls in (counts(f, tool.__ne__) for f in (before, after))
    ]
    return {"tool": tool, "suggestions": suggestions, "others_f1": others, "verdict": job["status"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data/abcd"))
    parser.add_argument(
        "--folder", type=Path, default=Path("build/benchmarks/online"), help="delete it to start afresh"
    )
    parser.add_argument("--also", nargs="*", choices=[*ABLATIONS, "rejecting"], default=[*ABLATIONS, "rejecting"])
    options = parser.parse_args()
    data, root = options.data.resolve(), options.folder.resolve()
    valid, transcripts = data / "valid.jsonl", [row.transcript for row in read_rows(data / "train.jsonl", sys.exit)]
    if not ((first := root / "first") / "oncue.yaml").exists():
        first.mkdir(parents=True, exist_ok=True)
        (first / "past.jsonl").write_text(
            "".join(f"{one.model_dump_json(exclude_unset=True)}\n" for one in transcripts[:200])
        )
        oncue(first, "init", "--tools", data / "tools.json")
        oncue(first, "import", "past.jsonl")
    if not (project := Project(first / "oncue.yaml")).adapters.active():
        oncue(first, "learn")
    incumbent = project.adapters.active()
    project.database.close()
    once(
        branch(first, served := root / "served") / "step-traffic.json",
        lambda: serve_traffic(served, transcripts[200:800]),
    )
    learned = cycle(branch(served, root / "all"), valid)
    before = evaluate(first, incumbent, valid)
    figures = compared(before, *learned) | {"before": before["tool"], "data": learned[0]["data"]}
    for name in options.also:
        if name == "rejecting":
            figures[name] = rejecting(root / "all", root / name, transcripts[800:900], valid)
        elif name == "thresholds_alone":
            figures[name] = compared(before, *retuned(branch(served, root / name, ABLATIONS[name]), valid))
        else:
            figures[name] = compared(before, *cycle(branch(served, root / name, ABLATIONS[name]), valid))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
