"""What `oncue.yaml` can say."""

import re
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    FiniteFloat,
    JsonValue,
    Tag,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

Mode = Literal["off", "shadow", "suggest", "auto"]
PromptedForm = Literal["direct", "reasoning", "graph"]


def _is_url(text: str) -> str:
    AnyHttpUrl(text)
    return text


def _has_no_secret(text: str) -> str:
    if AnyHttpUrl(text).username or "${" in text:
        raise ValueError("a password or a ${NAME} in it would not be used; for a tool, put that under headers")
    return text


Url = Annotated[str, AfterValidator(_is_url)]
_BareUrl = Annotated[Url, AfterValidator(_has_no_secret)]


class Section(BaseModel):
    model_config = ConfigDict(validate_default=True)  # so that a default equals itself once it is saved and read

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                if not (nearest := get_close_matches(str(key).lower(), cls.model_fields, n=1, cutoff=0.5)):
                    raise ValueError(f"unknown key {key!r}; the keys here are {', '.join(cls.model_fields)}")
                raise ValueError(f"unknown key {key!r}; did you mean {nearest[0]!r}?")
        if isinstance(data, dict):  # a key with nothing after it keeps its default
            return {key: value for key, value in data.items() if value is not None}
        return {} if data is None else data


class _Source(Section):
    only: list[str] | None = None  # names, or patterns such as "get_*"


class FileSource(_Source):
    file: str


class InferredSource(_Source):
    inferred: str  # a catalog file that `oncue import` writes


class McpSource(_Source):
    mcp: Url | Annotated[list[str], Field(min_length=1)]
    headers: dict[str, str] = {}
    env: dict[str, str] = {}

    @field_validator("mcp", mode="wrap")
    @classmethod
    def _in_plain_words(cls, value: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(value)
        except ValidationError:
            raise ValueError("give an http or https URL, or a command as a list, such as [python, server.py]") from None


class OpenApiSource(_Source):
    openapi: str
    base_url: _BareUrl | None = None
    headers: dict[str, str] = {}
    query: dict[str, str] = {}


class PythonSource(_Source):
    python: str


class AgentSource(_Source):
    agent: str
    description: str
    base_url: _BareUrl
    model: str
    headers: dict[str, str] = {}


def _source_kind(source: Any) -> str | None:
    keys = source if isinstance(source, dict) else getattr(source, "__dict__", ())
    return next((kind for kind in ("file", "inferred", "mcp", "openapi", "python", "agent") if kind in keys), None)


ToolSource = Annotated[
    Annotated[FileSource, Tag("file")]
    | Annotated[InferredSource, Tag("inferred")]
    | Annotated[McpSource, Tag("mcp")]
    | Annotated[OpenApiSource, Tag("openapi")]
    | Annotated[PythonSource, Tag("python")]
    | Annotated[AgentSource, Tag("agent")],
    Discriminator(
        _source_kind,
        custom_error_type="source",
        custom_error_message="a source needs one of the keys file, inferred, mcp, openapi, python or agent",
    ),
]


class Limit(Section):
    """Each field is the JSON Schema keyword of the same name, so that a misspelt one is an error and not ignored."""

    minimum: float | None = None
    maximum: float | None = None
    maxLength: int | None = None
    maxItems: int | None = None
    enum: list[JsonValue] | None = None
    pattern: re.Pattern[str] | None = None

    @model_validator(mode="before")
    @classmethod
    def _none_is_blank(cls, data: Any) -> Any:
        if not data or (isinstance(data, dict) and None in data.values()):
            raise ValueError("a limit was left blank, and would allow anything")
        return data


class Rule(Section):
    """What the operator allows one tool. A tool's own annotations grant nothing."""

    mode: Annotated[Mode, BeforeValidator(lambda given: "off" if given is False else given)] = "suggest"  # as from Helm
    requires: list[str] = []
    limits: dict[str, Limit] = {}
    bind: dict[str, str] = {}  # parameter to context key
    expires_seconds: float | None = Field(None, gt=0, le=10**9)
    timeout_seconds: float = Field(30, gt=0, le=3600)
    consent: bool = False  # in agent mode, the user's own yes approves it
    repeatable: bool | None = None  # safe to send again; by default, only an OpenAPI GET is


class Endpoint(Section):
    base_url: Url
    model: str
    api_key: str = ""


class PromptedSettings(Endpoint):
    form: PromptedForm = "graph"


class ReplySettings(Endpoint):
    instructions: str = "You are a friendly, brief support agent."


class JudgeSettings(Endpoint):
    concurrency: int = Field(8, ge=1)
    requests_per_minute: float = Field(300, gt=0)
    stand_ins: bool = True


class VllmSettings(Section):
    urls: list[Url] = Field(min_length=1)
    api_key: str = ""
    adapter_path: str | None = None  # the adapters' folder, as vLLM sees it
    concurrency: int = Field(64, ge=1)
    sleep: bool = False


class SimulationSettings(Section):
    environment: str
    user: Literal["scripted", "judge"] = "scripted"
    turns: int = Field(30, ge=1)


class Webhook(Section):
    url: _BareUrl
    secret: str = Field(min_length=1)


class ModelSettings(Section):
    name: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"


class ServeSettings(Section):
    cache_mb: int = Field(1024, ge=1)
    decision_seconds: float = Field(30, gt=0)
    wait_seconds: float = Field(5, ge=0)
    idle_seconds: float | None = Field(None, gt=0)
    automatic_calls: int = Field(5, ge=0)
    result_characters: int = Field(65536, ge=100)
    exploration: float = Field(0.02, ge=0, le=0.5)
    concurrent_requests: int = Field(512, ge=1)
    requests_per_second: float = Field(5000, gt=0)
    log_format: Literal["text", "json"] = "text"


class CanarySettings(Section):
    share: float = Field(0.2, ge=0, le=0.5)
    conversations: int = Field(100, ge=1)
    max_hours: float = Field(72, gt=0, le=10**5)


class GrpoSettings(Section):
    epochs: float = Field(0.5, ge=0)
    max_minutes: float = Field(12, gt=0)
    learning_rate: float = Field(1e-4, gt=0)
    group: int = Field(32, ge=2)
    rewards: dict[str, FiniteFloat] = Field({"payoff": 1, "timing": 0.25, "consistency": 0.25}, min_length=1)
    late_rewards: dict[str, FiniteFloat] = {}
    late_share: float = Field(0.3, ge=0, le=1)
    level: Literal["turn", "trajectory"] = "turn"
    scale: bool = False
    clip: float = Field(0.2, gt=0)
    kl: float = Field(0, ge=0)
    updates: int = Field(1, ge=1)
    supervised: float = Field(1, ge=0)


class FacaSettings(Section):
    steps: int = Field(40, ge=1)
    max_minutes: float = Field(60, gt=0)
    learning_rate: float = Field(1e-4, gt=0)
    updates: int = Field(3, ge=1)
    tasks: int = Field(4, ge=1)
    group: int = Field(8, ge=2)
    weight: FiniteFloat = 0.5
    labels: Literal["reader", "private"] = "private"


class LiveSettings(Section):
    signals: list[Literal["reactions", "by_hand"]] = Field(["reactions", "by_hand"], min_length=1)
    min_conversations: int = Field(20, ge=1)
    epochs: float = Field(2, gt=0)
    learning_rate: float = Field(5e-4, gt=0)
    older_share: float = Field(0.2, ge=0, le=0.9)
    per_customer: int = Field(10, ge=1)


class SecondOpinionSettings(Section):
    networks: int = Field(4, ge=0, le=16)
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"

    @property
    def uses_encoder(self) -> bool:
        return bool(self.networks and self.encoder)


class LearnSettings(Section):
    epochs: int = Field(6, ge=1)
    max_minutes: float = Field(73, gt=0)
    learning_rate: float = Field(7e-4, gt=0)
    rank: Literal[8, 16, 32, 64] = 16
    batch_tokens: int = Field(500, ge=1)
    context_tokens: int = Field(2048, ge=256)
    seed: int = 0
    four_bit: bool = False
    second_opinion: SecondOpinionSettings = SecondOpinionSettings()
    grpo: GrpoSettings = GrpoSettings()
    faca: FacaSettings = FacaSettings()
    live: LiveSettings = LiveSettings()
    trackers: list[Literal["tensorboard", "mlflow", "wandb"]] = []


_Replies = Annotated[
    Annotated[Literal["own"], Tag("own")] | Annotated[ReplySettings, Tag("model")],
    Discriminator(lambda value: "own" if isinstance(value, str) else "model"),
]


class Settings(Section):
    tools: list[ToolSource] = Field(min_length=1)
    rules: dict[str, Rule] = {}
    prompted: PromptedSettings | None = None
    replies: _Replies | None = None
    judge: JudgeSettings | None = None
    webhooks: list[Webhook] = []
    state: str = ".oncue"
    database: str | None = None
    retention_days: float | None = Field(None, gt=0, le=36500)
    vllm: VllmSettings | None = None
    simulation: SimulationSettings | None = None
    canary: CanarySettings = CanarySettings()
    model: ModelSettings = ModelSettings()
    serve: ServeSettings = ServeSettings()
    learn: LearnSettings = LearnSettings()
