"""On a GPU: the latency of a decision and the throughput of training, for a random model shaped like Llama 3 8B.

The last line is JSON. `--layers 1 --device cpu --narrow` tries the script itself where there is no GPU.
"""

import argparse
import asyncio
import json
import statistics
import time
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from oncue.agent.embedded.engine import EmbeddedEngine
from oncue.agent.embedded.network import load_network
from oncue.agent.embedded.passes import Eager
from oncue.agent.manifest import Manifest
from oncue.core.graph import fold
from oncue.core.settings import LearnSettings, ModelSettings
from oncue.demo.conversations import conversation
from oncue.demo.project import STARTER
from oncue.learner.cases import Case
from oncue.learner.importing.transcript import Transcript
from oncue.learner.lessons.curriculum import Curriculum
from oncue.learner.student import Student
from oncue.learner.team import Team
from oncue.learner.trainer import Stage, Trainer
from oncue.learner.warm_start import WarmStart


async def step_times(engine, conversations):
    async def converse(name):
        times = []
        for steps in range(1, 21):
            started = time.perf_counter()
            await engine.read(f"{conversations} {name}", [5 + name] * 18 * steps)
            times.append(1000 * (time.perf_counter() - started))
        return times

    return statistics.median(sum(await asyncio.gather(*map(converse, range(conversations))), []))  # noqa: RUF017


class Counted(WarmStart):
    def figures(self, batch):
        return {"tokens": sum(example.size for example in batch)}


def training(model, folder, four_bit):
    settings, network = LearnSettings(rank=8, batch_tokens=4096), load_network(model, four_bit=four_bit)
    cases = [Case(fold("", Transcript.of(conversation(number)).events()).facts) for number in range(400)]
    curriculum = Curriculum(cases, Manifest.load(STARTER).format.tools, network, settings)
    student = Student(network, curriculum, settings)
    batches = Trainer(
        student, Counted(student, curriculum), Stage(str(four_bit), 400, 9, 60, 1e-4), settings, folder, Team(model)
    ).run()
    next(batches)
    started = time.perf_counter()
    return sum(figures["tokens"] for figures in islice(batches, 5)) / (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--narrow", action="store_true")
    options = parser.parse_args()
    width = 128 if options.narrow else 4096
    sizes = {
        "hidden_size": width,
        "intermediate_size": width * 7 // 2,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
    }
    with TemporaryDirectory() as folder:
        with torch.device(options.device):
            config = LlamaConfig(vocab_size=128_256, num_hidden_layers=options.layers, **sizes)
            AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
        AutoTokenizer.from_pretrained(ModelSettings().name).save_pretrained(folder)
        model = ModelSettings(name=folder, device=options.device, dtype="bfloat16")
        engine = EmbeddedEngine(network := load_network(model), Eager(network, range(256)), 8 * 2**30)
        figures = {f"step_ms_at_{count}": asyncio.run(step_times(engine, count)) for count in (2, 1, 16)}
        engine.close()
        del engine, network, figures["step_ms_at_2"]  # it warmed up
        figures |= {
            f"{name}_tokens_per_s": training(model, Path(folder), name == "qlora") for name in ("lora", "qlora")
        }
    print(json.dumps({name: round(value, 1) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
