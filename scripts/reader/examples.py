"""Labelled exchanges for the reaction reader. Each is what the agent said, the answer, and the types it may be."""

import json
from itertools import groupby
from pathlib import Path

HERE = Path(__file__).parent
LINKS = ["", "", "", "also ", "Oh and ", "btw ", "Another thing, ", "Anyway, ", "While I have you, ", "so ", "Second: "]


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def table(name):
    return [line.split("\t") for line in (HERE / name).read_text(encoding="utf-8").splitlines() if line[0] != "#"]


def sgd(path):
    """Dialogue acts give the polarity, and narrow down the type."""
    for row in rows(path):
        acts = set(row["acts"])
        kinds = {0: ["neutral"], -1: ["challenges", "changes_mind"], 1: ["confirms"]}[row["polarity"]]
        if row["polarity"] == 1 and acts == {"INFORM"}:
            kinds = ["supplies"]
        elif row["polarity"] == 1 and acts & {"GOODBYE", "NEGATE"}:
            kinds = ["closes"]
        elif row["polarity"] == 1 and "THANK_YOU" in acts:
            kinds = ["closes", "confirms"]
        yield row["assistant"], row["user"], kinds


def abcd(folder, split):
    """Our labels name a conversation and one of its user turns, counted from 0."""
    exchanges = {}
    for row in rows(folder / f"{split}.jsonl"):
        said, turn = "", 0
        for from_user, run in groupby(row["messages"], lambda message: message["role"] == "user"):
            text = " ".join(message["content"] for message in run if message["role"] != "tool" and message["content"])
            if from_user:
                exchanges[row["id"], str(turn)], turn = (said, text), turn + 1
            said = text
    return [(*exchanges[id, turn], [kind]) for id, turn, kind in table(f"abcd-{split}.tsv") if (id, turn) in exchanges]


def written():
    return [(said, answer, [kind]) for kind, said, answer in [*table("written.tsv"), *table("outcomes.tsv")]]


def going_on(rng):
    """A reaction and then the next problem, in one turn. The problem is no verdict on what the agent just did."""
    problems = [problem for (problem,) in table("problems.txt")]
    for kind, said, answer in table("outcomes.tsv"):
        if kind != "closes":
            stop = "" if answer[-1] in ".!?" else rng.choice([".", ".", ",", "!", ""])
            yield said, f"{answer}{stop} {rng.choice(LINKS)}{rng.choice(problems)}", [kind]
