"""Copies of an adapter with its weights scaled, which therefore decide differently."""

import shutil
from pathlib import Path
from tempfile import mkdtemp

from safetensors.torch import load_file, save_file

from oncue.agent.manifest import Manifest


def publish_variant(project, source, scale=1.0, rename=str, **manifest):
    draft = shutil.copytree(source, Path(mkdtemp(dir=project.state)), dirs_exist_ok=True, copy_function=shutil.copyfile)
    weights = load_file(source / "adapter_model.safetensors")
    changed = {rename(name): weight * (scale if "lora_B" in name else 1) for name, weight in weights.items()}
    save_file(changed, draft / "adapter_model.safetensors")
    Manifest.load(source).model_copy(update=({} if scale == 1 else {"fingerprint": None}) | manifest).save(draft)
    return project.adapters.publish(draft)
