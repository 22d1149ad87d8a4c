"""What `oncue.yaml` can say."""

from difflib import get_close_matches
from typing import Any, Literal

from pydantic import BaseModel, Field, model_validator


class Section(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                nearest = get_close_matches(str(key).lower(), cls.model_fields, n=1, cutoff=0)
                raise ValueError(f"unknown key {key!r}; did you mean {nearest[0]!r}?")
        return {} if data is None else data


class ToolSource(Section):
    file: str


class ModelSettings(Section):
    name: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"


class ServeSettings(Section):
    cache_mb: int = Field(1024, ge=1)
    decision_seconds: float = Field(30, gt=0)


class LearnSettings(Section):
    epochs: int = Field(4, ge=1)
    max_minutes: float = Field(75, gt=0)
    learning_rate: float = Field(7e-4, gt=0)
    rank: Literal[8, 16, 32, 64] = 16
    batch_tokens: int = Field(500, ge=1)
    context_tokens: int = Field(2048, ge=256)
    seed: int = 0


class Settings(Section):
    tools: list[ToolSource] = Field(min_length=1)
    model: ModelSettings = ModelSettings()
    serve: ServeSettings = ServeSettings()
    learn: LearnSettings = LearnSettings()
