"""`oncue doctor`: whether all that a project depends on is there, and what to do if not."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer

from oncue.agent.tokenizer import load_tokenizer
from oncue.agent.vllm.replica import PATIENT_SECONDS, Replica
from oncue.core.errors import OncueError
from oncue.core.settings import VllmSettings
from oncue.runtime.loading import manifest_of, open_pool
from oncue.runtime.offline import serving_alone
from oncue.runtime.webhooks import signing_keys
from oncue.storage.project import Project
from oncue.tools.secrets import Secrets
from oncue.tools.toolbox import look_up

_SAMPLE = "Customer: Zoë's order #70413 costs $1,200.50 — 返金\n"
_GRAMMAR = 'start: " " whole "\\n"\nwhole: %json {"type": "integer", "minimum": 700, "maximum": 799}'


class Finding(NamedTuple):
    check: str
    found: str
    remedy: str | None = None  # if it failed


def _finding(check: str, passed: object, good: str, bad: str, remedy: str) -> Finding:
    return Finding(check, good) if passed else Finding(check, bad, remedy)


def examine(config: Path) -> Iterator[Finding]:
    try:
        (project := Project(config)).log.check()
    except (OncueError, OSError) as error:
        remedy = "Mend the settings; or see that `database` is up and takes this user, or that `state` can be written."
        yield Finding("settings and database", str(error), remedy)
        return
    yield Finding("database", f"{'SQLite' if project.database.file else 'PostgreSQL'}, and it can be written")
    try:
        yield Finding("tools", f"{len(look_up(project.settings, project.home).complete_catalog())} usable")
    except OncueError as error:
        yield Finding("tools", str(error), "Start that source, or mend its entry. `oncue tools list` shows the rest.")
    try:
        _resolve(project)
    except OncueError as error:
        yield Finding("settings", str(error), "Set that variable, or mend that name in the settings.")
    else:
        yield Finding("settings", "each secret, reward and environment that they name is found")
    try:
        name, tokenizer = _model(project)
    except OncueError as error:
        yield Finding("model", str(error), "Check model.name, and that the Hugging Face Hub can be reached.")
    else:
        yield Finding("model", f"{name} is found")
        if vllm := project.settings.vllm:
            yield from asyncio.run(_replicas(project, vllm, tokenizer))
    if (second := project.settings.learn.second_opinion).uses_encoder:
        yield _encoder(second.encoder)
    yield asyncio.run(_adapter(project))
    yield _gpu(project)


def _resolve(project: Project) -> None:
    from oncue.learner.simulation.rollouts import Simulator
    from oncue.learner.turn_grpo.blend import open_blend

    settings = project.settings
    endpoints = (settings.prompted, settings.replies, settings.judge, settings.vllm)
    for secret in [getattr(one, "api_key", "") for one in endpoints]:
        Secrets().value(secret)
    signing_keys(settings.webhooks)
    with open_blend(project, settings.learn.grpo):
        if settings.simulation:
            Simulator(project)


def _model(project: Project) -> tuple[str, Tokenizer]:
    name, revision = project.settings.model.name, "main"
    if version := project.adapters.active():
        manifest = manifest_of(project, version)
        name, revision = manifest.model_name(name), manifest.base_revision
    return name, load_tokenizer(name, revision)


def _encoder(name: str) -> Finding:
    from oncue.learner.second_opinion.encoders import load_encoder

    try:
        load_encoder(name)
    except OncueError as error:
        remedy = "See that the Hub can be reached, or set learn.second_opinion.encoder to a folder, or empty it."
        return Finding("encoder", str(error), remedy)
    return Finding("encoder", f"{name} loads")


async def _adapter(project: Project) -> Finding:
    if not (version := project.adapters.active()):
        return Finding("adapter", "none is promoted yet")
    try:
        async with serving_alone(project, version):
            return Finding(
                "adapter", f"{version} loads" + (" on vLLM, and answers as it should" if project.settings.vllm else "")
            )
    except OncueError as error:
        remote = (
            f"vLLM needs --max-lora-rank {project.settings.learn.rank} or more, and must be able to read "
            f"{project.adapters.root} as the same user. If it is mounted elsewhere there, set vllm.adapter_path."
        )
        return Finding(
            "adapter",
            str(error),
            remote if project.settings.vllm else "Run `oncue adapters rollback`, or restore a backup.",
        )


async def _replicas(project: Project, settings: VllmSettings, tokenizer: Tokenizer) -> list[Finding]:
    found = []
    async with aclosing(open_pool(project, settings)) as pool:
        for replica in pool.replicas:
            try:
                async for one in _replica(replica, tokenizer, project):
                    found.append(one._replace(check=f"{replica.url} {one.check}"))
            except OncueError as error:
                found.append(Finding(replica.url, str(error), "Start it, and check vllm.urls and vllm.api_key."))
    return found


async def _replica(replica: Replica, tokenizer: Tokenizer, project: Project) -> AsyncIterator[Finding]:
    base = next(card for card in (await replica.models()).values() if not getattr(card, "parent", None))
    needed = project.settings.learn.context_tokens + 512
    yield _finding(
        "context",
        base.max_model_len >= needed,
        f"{base.max_model_len} tokens",
        f"only {base.max_model_len} tokens",
        f"Give --max-model-len {needed} or more.",
    )
    tokens = tokenizer.encode(_SAMPLE, add_special_tokens=False).ids
    same = (await replica.command("/detokenize", model=base.id, tokens=tokens))["prompt"] == _SAMPLE
    yield _finding(
        "tokenizer",
        same,
        "the same as ours",
        f"{base.root} reads our tokens as other text",
        f"Serve {project.settings.model.name}.",
    )
    paths = await replica.page("/openapi.json")
    flags = "Start it with --enable-lora --max-loras 3, and VLLM_ALLOW_RUNTIME_LORA_UPDATING=1."
    ranks = re.search("vllm:lora_requests_info", await replica.page("/metrics"))
    yield _finding("LoRA", "/v1/load_lora_adapter" in paths and ranks, "on", "adapters cannot be loaded", flags)
    try:
        options = {"structured_outputs": {"grammar": _GRAMMAR}, "max_tokens": 9, "temperature": 0}
        text = (await replica.complete(base.id, tokens, PATIENT_SECONDS, **options))["text"]
    except OncueError:
        text = ""
    yield _finding(
        "grammars",
        re.fullmatch(r" 7\d\d\n", text),
        "obeyed",
        "not obeyed",
        "Give --structured-outputs-config.backend guidance.",
    )


def _gpu(project: Project) -> Finding:
    import torch

    settings = project.settings
    if settings.learn.four_bit and not find_spec("bitsandbytes"):
        return Finding("GPU", "learn.four_bit needs bitsandbytes", "Run `pip install 'oncue[gpu]'`.")
    if torch.cuda.is_available():
        cards = [
            (torch.cuda.get_device_name(n), torch.cuda.mem_get_info(n)[0]) for n in range(torch.cuda.device_count())
        ]
        return Finding("GPU", ", ".join(f"{name} with {free / 2**30:.0f} GiB free" for name, free in cards))
    cause = "it finds no GPU" if torch.version.cuda else "it was built without CUDA"
    remedy = (
        "Install a CUDA build of PyTorch and the driver, and give the container the GPU; or set model.device to cpu."
    )
    return _finding(
        "GPU", not settings.model.device.startswith("cuda"), "none, so the CPU is used", f"PyTorch: {cause}", remedy
    )
