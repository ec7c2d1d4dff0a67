import os
import signal
from pathlib import Path

import pytest

from harness import Workspace

# A shell starts background jobs with Ctrl-C ignored, and the tests' processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def work(tmp_path):
    workspace = Workspace(tmp_path)
    yield workspace
    workspace.close()


@pytest.fixture
def real_data():
    folder = os.environ.get("PARASHARD_TEST_DATA")
    if not folder:
        pytest.skip("PARASHARD_TEST_DATA does not name the folder of real data")
    return Path(folder).resolve()
