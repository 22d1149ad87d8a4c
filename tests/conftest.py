import gc
import json
import os
from contextlib import ExitStack

import oncue  # noqa: F401 - first, so that it switches telemetry off

# isort: split
import pytest
import torch
from accelerate.state import AcceleratorState
from fastapi.testclient import TestClient
from hypothesis import settings
from tokenizers import ByteLevelBPETokenizer
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from oncue.agent.embedded.network import load_network
from oncue.agent.policy import Policy
from oncue.agent.timing import Calibration
from oncue.api.app import create_app
from oncue.core.settings import LearnSettings, ModelSettings
from oncue.learner.cases import Case
from oncue.learner.importing.files import read_rows
from oncue.learner.importing.store import Tally, store
from oncue.learner.lessons.curriculum import Curriculum
from oncue.runtime.assembly import Runtime
from oncue.runtime.serving import Serving
from oncue.storage.project import Project
from oncue.tools.catalog import read_tools
from tests import services, shop
from tests.crm import Obedient, running_crm
from tests.desk import open_desk
from tests.judge import running_judge
from tests.processes import KEY
from tests.scripted import ScriptedEngine

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Every server that starts collects garbage, and need not look through all of torch and transformers for it."""
    gc.freeze()


def pytest_collection_modifyitems(items):
    """So that no worker is left to finish a long file alone."""
    items.sort(key=lambda item: not item.get_closest_marker("long"))


@pytest.fixture(scope="module", autouse=True)
def fresh_accelerator():
    """A process keeps the device that it first trained on, and beside a GPU some tests choose the CPU."""
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(scope="session")
def tools_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("catalog") / "tools.json"
    path.write_text(json.dumps({"tools": shop.TOOLS}))
    return path


@pytest.fixture(scope="session")
def catalog(tools_file):
    return {tool.name: tool for tool in read_tools(tools_file)}


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A folder with a two-layer model of random weights, and a tokenizer of its own."""
    folder = tmp_path_factory.mktemp("tiny")
    trained = ByteLevelBPETokenizer()
    texts = [json.dumps(shop.conversation(number)) for number in range(50)] + ["Customer Agent Action Result"] * 9
    trained.train_from_iterator(texts, 700, special_tokens=["<|im_start|>", "<|im_end|>"], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=trained._tokenizer, eos_token="<|im_end|>")
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=2, initializer_range=0.15, **sizes)
    LlamaForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_network(tiny_model):
    return lambda: load_network(
        ModelSettings(name=str(tiny_model), device=os.environ.get("ONCUE_TEST_DEVICE", "cpu"), dtype="float32")
    )


@pytest.fixture(scope="session")
def curriculum(catalog, tiny_network):
    conversations = [shop.graph_of(*shop.conversation(number)["messages"]).facts for number in range(60)]
    return Curriculum(list(map(Case, conversations)), catalog, tiny_network(), LearnSettings(context_tokens=512))


@pytest.fixture(scope="session")
def renderer(curriculum):
    return curriculum.renderer


@pytest.fixture
def project(tmp_path, tools_file, tiny_model):
    project = Project.create(tmp_path / "oncue.yaml", [tools_file], str(tiny_model))
    project.settings.model.dtype = "float32"
    yield project
    project.database.close()


@pytest.fixture(scope="session")
def postgres():
    with services.running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def stored(request, project):
    """The project, on each of the two databases."""
    if request.param == "postgresql":
        with project.config.open("a") as file:
            file.write(f"database: {request.getfixturevalue('postgres').new_database()}\n")
        project = Project(project.config)
    yield project
    project.database.close()


@pytest.fixture
def engine(renderer):
    return ScriptedEngine(renderer)


@pytest.fixture
def serving(renderer, engine):
    return Serving(Policy("v1", renderer, engine.readout, Calibration(), engine))


@pytest.fixture
def runtime(project, serving):
    return Runtime(project, serving=serving)


@pytest.fixture
def client(runtime):
    with TestClient(create_app(runtime, KEY), headers={"Authorization": f"Bearer {KEY}"}) as client:
        yield client


@pytest.fixture
def post(client):
    def post(*messages, **more):
        response = client.post("/v1/conversations/c/messages", json={"messages": messages, "at": shop.TODAY, **more})
        assert response.status_code == 200, response.text
        return response.json()

    return post


@pytest.fixture
def crm():
    with running_crm() as crm:
        yield crm


@pytest.fixture
def start(crm, tmp_path):
    """Starts a server in front of the mock CRM, with the given settings."""
    with ExitStack() as stack:

        def start(shadow=False, policy=Obedient, **settings):
            crm.configure(tmp_path, **settings)
            return stack.enter_context(open_desk(tmp_path, shadow, policy))

        yield start


@pytest.fixture
def judge(project):
    with running_judge() as judge:
        project.settings.judge = judge.settings
        yield judge


@pytest.fixture
def stock(project, tmp_path):
    """Imports conversations into the project."""

    def stock(conversations):
        (tmp_path / "stock.jsonl").write_text("".join(json.dumps(one) + "\n" for one in conversations))
        store(read_rows(tmp_path / "stock.jsonl", pytest.fail), project.log, project.catalog, pytest.fail, Tally())

    return stock
