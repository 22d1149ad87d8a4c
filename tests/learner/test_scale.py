"""Several processes, four bits, and other families of models."""

import asyncio
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
import yaml
from safetensors.torch import load_file
from tokenizers import Tokenizer, decoders, models, normalizers, processors, trainers

from oncue.agent.embedded import writer
from oncue.agent.embedded.network import load_network
from oncue.agent.manifest import Manifest
from oncue.core.settings import LearnSettings, ModelSettings
from oncue.learner import job
from oncue.learner.cases import Case
from oncue.learner.lessons.lesson import Lesson
from oncue.learner.student import Student
from oncue.learner.team import Team
from oncue.learner.warm_start import WarmStart
from oncue.runtime.offline import serving_alone
from tests import shop
from tests.services import free_port


def test_two_processes_train_the_adapter_that_one_does(project, stock):
    stock(map(shop.conversation, range(450)))
    settings = yaml.safe_load(project.config.read_text())
    learn = {"epochs": 1, "batch_tokens": 9000, "grpo": {"epochs": 0.2, "group": 4}}
    learn["second_opinion"] = {"networks": 1, "encoder": ""}
    project.config.write_text(
        yaml.safe_dump(settings | {"model": settings["model"] | {"dtype": "float32", "device": "cpu"}, "learn": learn})
    )
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]

    def weights(*how):
        command = [sys.executable, *how, "-m", "oncue", "learn", "--from-scratch", "--json"]
        printed = subprocess.run(command, cwd=project.home, check=True, stdout=subprocess.PIPE, timeout=300).stdout
        return load_file(
            project.adapters.folder(json.loads(printed.splitlines()[-1])["version"]) / "adapter_model.safetensors"
        )

    alone, together = weights(), weights(*launcher)
    moved = torch.cat([weight.flatten() for name, weight in alone.items() if "lora_B" in name])
    gap = torch.cat([(alone[name] - together[name]).flatten() for name in alone])
    assert gap.norm() < 0.01 * moved.norm()


def test_shares_are_balanced_by_tokens_and_leave_nothing_out():
    team, sizes, shares = Team(ModelSettings()), [900, 100, 200, 300, 310], []
    for team.rank in range(2):
        team.size = 2
        shares.append(team.own_share(sizes, sizes))
    assert shares == [[900], [100, 200, 300, 310]]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_four_bit_step_after_an_evaluation_pass_reaches_the_first_layer(tiny_model, curriculum, dtype):
    network = load_network(ModelSettings(name=str(tiny_model), dtype=dtype), four_bit=True)
    assert type(network.model.get_decoder().layers[0].mlp.up_proj).__name__ == "Linear4bit"
    student = Student(network, curriculum, LearnSettings())
    torch.nn.init.normal_(student.head.weights, std=0.1)
    pages = Lesson(curriculum.renderer, curriculum.cases[0]).examples
    with torch.no_grad():
        student.adapter.eval()
        student(pages)
    with student.computing():
        WarmStart(student, curriculum).loss(pages).backward()
    first = [weight.grad for name, weight in student.weights.items() if ".layers.0." in name and "lora_B" in name]
    assert len(first) == 7 and all(gradient.any() for gradient in first)


def sentencepiece_like(folder):
    """As Llama 2's and Mistral's are: it adds BOS and a leading space, falls back on bytes, and merges across words."""
    tokenizer = Tokenizer(models.BPE(byte_fallback=True, unk_token="<unk>"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    texts = [message["content"] or "" for number in range(80) for message in shop.conversation(number)["messages"]]
    tokenizer.train_from_iterator(
        texts,
        trainers.BpeTrainer(
            vocab_size=300, special_tokens=["<unk>", "<s>", "</s>"], max_token_length=5, show_progress=False
        ),
    )
    spec = json.loads(tokenizer.to_str())
    spec["model"]["vocab"] |= {f"<0x{byte:02X}>": len(spec["model"]["vocab"]) + byte for byte in range(256)}
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    )
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    template = "{{ messages[-1].content }}"  # it drops earlier turns
    wrapped = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=template
    )
    wrapped.save_pretrained(folder)
    return len(wrapped)


@pytest.mark.parametrize("family", ["Qwen3", "Mistral"])
def test_another_model_and_tokenizer_are_served_as_they_were_trained(project, stock, tmp_path, family, monkeypatch):
    monkeypatch.setattr(writer, "MAX_VALUE_TOKENS", 20)
    sizes = {
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
    }
    config = getattr(transformers, f"{family}Config")(
        vocab_size=sentencepiece_like(tmp_path / "m"), num_hidden_layers=2, initializer_range=0.15, **sizes
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "m")
    project.settings.model.name, learn = str(tmp_path / "m"), project.settings.learn
    learn.epochs, learn.learning_rate, learn.grpo.epochs = 6, 5e-3, 0.1
    stock(map(shop.conversation, range(150)))
    version = job.learn(project, lambda *_: None).version
    learned, graph = (
        Manifest.load(project.adapters.folder(version)).fingerprint,
        shop.graph_of(shop.user("Get me a manager")),
    )

    async def serve():
        async with serving_alone(project, version) as serving:
            policy, renderer = serving.policy, serving.policy._renderer
            assert np.allclose((await policy.engine.read("c", learned.tokens)).logits, learned.logits, atol=0.02)
            chances = (await policy.decide(graph, project.catalog)).record.probabilities
            assert max(chances, key=chances.get) == "call_manager"
            tokens = policy._prompts[graph].tokens
            assert tokens == Lesson(renderer, Case(graph.facts)).examples[0].tokens
            assert renderer.decode(tokens) == "<s>Customer: Get me a manager\n"
            assert renderer.decode(renderer.encode(" 2047\n")) == " 2047\n"

    asyncio.run(serve())
