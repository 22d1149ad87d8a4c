"""The cost of a step over HTTP, against a bare forward pass and against writing JSON at every turn.

All three run the same base model on the same conversations, taking turns by conversation. The two baselines use stock
transformers at the fastest precision that it has here; the server uses its defaults, which on a CPU are eight bits.
"""

import argparse
import http.client
import json
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from servers import KEY, ONCUE, server
from transformers import AutoModelForCausalLM, DynamicCache

from oncue.agent.embedded.network import load_network
from oncue.agent.evidence import Evidence
from oncue.agent.manifest import Manifest
from oncue.agent.prompt import Prompt, Renderer
from oncue.agent.timing import Timing
from oncue.agent.windows import Window, find_windows, step_ends
from oncue.core.events import Posted
from oncue.core.graph import fold
from oncue.core.referee import Step, Use, same_tool, score, total
from oncue.learner.importing.files import read_rows
from oncue.learner.scoring.replay import turns
from oncue.storage.project import Project


def trained_project(data: Path, minutes: float) -> Path:
    config = Path(f"build/benchmarks/{data.name}-{minutes:g}/oncue.yaml")
    if not config.exists():
        config.parent.mkdir(parents=True, exist_ok=True)
        Project.create(config, [data / "tools.json"])
        config.write_text(f"{config.read_text()}learn:\n  max_minutes: {minutes}\n  grpo: {{epochs: 0}}\n")
    for command in (["import", str(data / "train.jsonl")], ["learn"]):
        subprocess.run([*ONCUE, *command, "--config", str(config)], check=True, stdout=sys.stderr)
    return config


def over_http(port: int, log: Sequence[Posted]) -> Iterator[tuple[float, Step]]:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    path = f"/v1/conversations/{uuid.uuid4()}/messages"
    for turn, calls in turns(log):
        body = turn.model_dump_json(exclude_unset=True).encode()
        started = time.perf_counter()
        connection.request("POST", path, body, {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"})
        reply = connection.getresponse().read()
        seconds, state = time.perf_counter() - started, json.loads(reply)
        if state["no_decision"]:
            sys.exit(state["no_decision"])
        yield seconds, Step(calls, [Use(a["tool"], a["arguments"]) for a in state["actions"] if a["status"] == "ready"])


def opportunities(windows: Sequence[Window], end: int, evidence: Evidence) -> list[dict[str, Any]]:
    """The reference answer at one step: each pending or ready action, with the arguments that are known."""
    found = []
    for window in windows:
        entry: dict[str, Any] = {"tool": window.call.tool, "status": "ready", "arguments": window.call.arguments}
        if window.timing(end) == Timing.COMING:
            known = {name: value for name, value in window.call.arguments.items() if evidence.find(value)}
            entry |= {"status": "pending", "arguments": known}
            if missing := [name for name in window.call.arguments if name not in known]:
                entry["missing"] = missing
        if window.timing(end) != Timing.WAIT:
            found.append(entry)
    return found


@torch.inference_mode()
def baselines(model: Any, renderer: Renderer, log: Sequence[Posted]) -> Iterator[tuple[float, float, float]]:
    """For each step: the bare pass; that and the JSON; that and the JSON of ready actions alone."""
    facts = fold("", log).facts
    windows = find_windows(facts, renderer.format.tools)
    prompt, cache = Prompt(renderer), DynamicCache(config=model.config)

    def write(answer: list[dict[str, Any]]) -> float:
        """A token a pass, forced to the reference. The first comes free with the step's own pass."""
        tokens = renderer.encode(json.dumps(answer, separators=(",", ":")))[:-1]
        started = time.perf_counter()
        for token in tokens:
            model(torch.tensor([[token]], device=model.device), cache=cache).logits.argmax().item()
        seconds = time.perf_counter() - started
        if tokens:
            cache.crop(-len(tokens))
        return seconds

    for end in step_ends(facts):
        for fact in facts[len(prompt) : end + 1]:
            prompt.append(fact)
        new = torch.tensor([prompt.tokens[cache.get_seq_length() :]], device=model.device)
        started = time.perf_counter()
        model.get_decoder()(new, cache=cache).last_hidden_state[0, -1, 0].item()
        bare = time.perf_counter() - started
        answer = opportunities(windows, end, prompt.evidence)
        ready = [entry for entry in answer if entry["status"] == "ready"]
        whole = write(answer)
        yield bare, bare + whole, bare + (whole if ready == answer else write(ready))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data/abcd"), help="tools.json, train and valid.jsonl"
    )
    parser.add_argument("--config", type=Path, help="a project already trained on that data; else one is trained")
    parser.add_argument("--minutes", type=float, default=8, help="how long to train it")
    parser.add_argument("--conversations", type=int, default=12)
    options = parser.parse_args()
    if not (options.data / "valid.jsonl").exists():
        parser.error(f"there is no {options.data / 'valid.jsonl'}; give --data")
    config = options.config or trained_project(options.data, options.minutes)
    project = Project(config)
    manifest = Manifest.load(project.adapters.folder(project.adapters.active() or ""))
    network = load_network(project.settings.model, manifest.base_revision)
    renderer = Renderer(manifest.format, network.tokenizer.backend_tokenizer)
    stock = AutoModelForCausalLM.from_pretrained(manifest.base_model, dtype=network.dtype).to(network.device)
    rows = islice(read_rows(options.data / "valid.jsonl", sys.exit), options.conversations + 1)
    warm_up, *logs = [row.transcript.events() for row in rows]

    ours, theirs = [], []
    with server(config, "--shadow") as port:
        list(over_http(port, warm_up))
        list(baselines(stock, renderer, warm_up[:4]))
        for number, log in enumerate(logs, 1):
            ours.append(list(over_http(port, log)))
            theirs += baselines(stock, renderer, log)
            print(f"{number} of {len(logs)} conversations", file=sys.stderr)
    steps = [1000 * seconds for conversation in ours for seconds, _ in conversation]
    bare, as_json, ready_only = ([1000 * seconds for seconds in column] for column in zip(*theirs, strict=True))
    figures = {
        "p50_over_forward": statistics.median(steps) / statistics.median(bare),
        "speedup": statistics.fmean(as_json) / statistics.fmean(steps),
        "speedup_ready_only": statistics.fmean(ready_only) / statistics.fmean(steps),
        "step_p50_ms": statistics.median(steps),
        "step_mean_ms": statistics.fmean(steps),
        "forward_p50_ms": statistics.median(bare),
        "json_mean_ms": statistics.fmean(as_json),
        "steps": len(steps),
        "tool_f1": total(score(([step for _, step in one] for one in ours), same_tool)).f1,
    }
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
