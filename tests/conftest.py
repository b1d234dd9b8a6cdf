import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from ctxlab.interpreter import collect_garbage_less_often
from tests.live.server import Server

SHARED = Path(__file__).resolve().parents[2] / "shared"
PRIVATE_PREFIXES = (
    "ANTHROPIC_",
    "CTXLAB_",
    "GEMINI_",
    "GOOGLE_",
    "LANGCHAIN_",
    "LANGFUSE_",
    "LANGSMITH_",
    "OPENAI_",
    "OTEL_",
    "XDG_",
)
AGENT_FOLDERS = (
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "COPILOT_HOME",
    "CURSOR_DATA_DIR",
    "GEMINI_CLI_HOME",
    "OPENCODE_DB",
    "PI_CODING_AGENT_DIR",
    "PI_CODING_AGENT_SESSION_DIR",
    "QWEN_HOME",
    "QWEN_RUNTIME_DIR",
)

collect_garbage_less_often()  # the default spends much of the run on full collections
signal.signal(signal.SIGINT, signal.default_int_handler)  # which a shell ignores for a background job
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """No test may see the real user's logs, database or keys."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(PRIVATE_PREFIXES) or name in AGENT_FOLDERS:
                patch.delenv(name)
        for name in ("HOME", "USERPROFILE", "LOCALAPPDATA"):
            patch.setenv(name, str(home))
        yield home


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client


def shared_folder(name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"needs third-party data in ../shared/{name}")
    return SHARED / name


@pytest.fixture(scope="session")
def corpus():
    return shared_folder("corpus")


@pytest.fixture(scope="session")
def eval_data():
    return shared_folder("eval-data")
