import os
import signal
from pathlib import Path

import pytest

import parashard
from harness import Workspace

# A shell starts background jobs with Ctrl-C ignored, and the tests' processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def work(tmp_path):
    workspace = Workspace(tmp_path)
    yield workspace
    workspace.close()


@pytest.fixture
def store(work):
    """An S3-compatible server, to which the processes of `work` are pointed."""
    # Only the toolchain's Python has boto3.
    from object_store import Store

    started = Store(work)
    work.environment |= started.variables
    yield started
    started.close()


@pytest.fixture
def client(tmp_path, monkeypatch):
    """Of two servers inside the tests' own process."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    with parashard.local(servers=2) as started:
        yield started


@pytest.fixture
def real_data():
    folder = os.environ.get("PARASHARD_TEST_DATA")
    if not folder:
        pytest.skip("PARASHARD_TEST_DATA does not name the folder of real data")
    return Path(folder).resolve()
