"""Rebuild the reaction reader in oncue/agent/reader: fine-tune MiniLM, and export it as 8-bit ONNX."""

import argparse
import json
import re
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import examples
import torch
from onnxruntime.quantization import quantize_dynamic
from tokenizers import Tokenizer
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

from oncue.agent.reactions import MODEL, POLARITIES, encode
from oncue.learner.lessons.slips import mistyped

BASE = "sentence-transformers/all-MiniLM-L6-v2"
COMMON_TOKENS = 8000  # the vocabulary is roughly in order of frequency
EPOCHS, BATCH, RATE = 5, 32, 1.2e-4


class Classifier(torch.nn.Module):
    def __init__(self, kept):
        super().__init__()
        self.encoder = AutoModel.from_pretrained(BASE, add_pooling_layer=False, attention_probs_dropout_prob=0.0)
        self.encoder.set_input_embeddings(
            torch.nn.Embedding.from_pretrained(self.encoder.get_input_embeddings().weight[kept])
        )
        self.head = torch.nn.Linear(2 * self.encoder.config.hidden_size, len(POLARITIES))

    def forward(self, tokens, sides, mask=None):
        states = self.encoder(input_ids=tokens, token_type_ids=sides, attention_mask=mask).last_hidden_state
        answer = (states * sides[..., None]).sum(1) / sides.sum(1, keepdim=True)
        return self.head(torch.cat([states[:, 0], answer], 1)).float().softmax(-1)


def smaller_tokenizer(data):
    """Without the rare words that no example has, which halves the model. They are spelt in pieces instead."""
    full = AutoTokenizer.from_pretrained(BASE).backend_tokenizer
    full.no_padding()
    used = {token for said, answer, _ in data for token in encode(full, said, answer)[0]}
    spec = json.loads(full.to_str()) | {"truncation": None}
    vocabulary = sorted(spec["model"]["vocab"].items(), key=lambda item: item[1])
    kept = [(text, id) for text, id in vocabulary if id < COMMON_TOKENS or id in used or re.fullmatch("##..?", text)]
    spec["model"]["vocab"] = {text: place for place, (text, _) in enumerate(kept)}
    return Tokenizer.from_str(json.dumps(spec)), [id for _, id in kept]


def untidy(text, rng):
    if rng.random() < 0.3:
        text = re.sub(r"[.,!?']", "", text)
    return re.sub("[A-Za-z]+", lambda word: mistyped(word[0], rng) if rng.random() < 0.03 else word[0], text)


def batches(data, tokenizer, rng):
    encoded = [(*encode(tokenizer, said, untidy(answer, rng)), kinds) for said, answer, kinds in data]
    encoded.sort(key=lambda one: len(one[0]) * rng.uniform(0.9, 1.1))
    for start in rng.sample(starts := range(0, len(encoded), BATCH), len(starts)):
        tokens, sides, kinds = zip(*encoded[start : start + BATCH], strict=True)
        padded = [
            torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, rows)], batch_first=True) for rows in (tokens, sides)
        ]
        yield *padded, torch.tensor([[kind in allowed for kind in POLARITIES] for allowed in kinds])


def fit(model, data, tokenizer):
    rng, steps = Random(0), EPOCHS * -(-len([*data, *examples.going_on(Random())]) // BATCH)
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], RATE, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 20, steps)
    fast = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    for epoch in range(EPOCHS):
        losses = []
        for tokens, sides, allowed in batches([*data, *examples.going_on(rng)], tokenizer, rng):
            with torch.autocast("cpu", torch.bfloat16, enabled=fast):
                chances = model(tokens, sides, tokens != 0)
            loss = -0.97 * (chances * allowed).sum(1).log().mean() - 0.03 * chances.log().mean()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            losses.append(loss.item())
        print(f"epoch {epoch + 1}: loss {sum(losses) / len(losses):.3f}", flush=True)


def export(model, tokenizer, folder):
    sample = tuple(torch.tensor([part]) for part in encode(tokenizer, "Is that all?", "Yes"))
    axes = {"tokens": {1: "length"}, "sides": {1: "length"}}
    with TemporaryDirectory() as scratch:
        whole = f"{scratch}/model.onnx"
        torch.onnx.export(model, sample, whole, input_names=list(axes), dynamic_axes=axes, dynamo=False)
        # Seven bits, because processors without VNNI overflow at eight.
        quantize_dynamic(whole, folder / "model.onnx", ["MatMul", "Gather"], per_channel=True, reduce_range=True)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="holds sgd/ and abcd/")
    parser.add_argument("--folder", type=Path, default=MODEL)
    options = parser.parse_args()
    support = examples.abcd(options.data / "abcd", "train") + examples.written()
    data = [*examples.sgd(options.data / "sgd/reactions-train.jsonl"), *support]
    torch.manual_seed(0)
    tokenizer, kept = smaller_tokenizer([*data, *examples.going_on(Random(0))])
    classifier = Classifier(kept).train()
    fit(classifier, data, tokenizer)
    export(classifier.eval(), tokenizer, options.folder)
