import pytest

from harness import ROOT
from installation import call, provided


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """The run's one wheel. Its tests carry the mark `SHARES_WHEEL`."""
    provided("PARASHARD_WHEEL_ENV")
    folder = tmp_path_factory.mktemp("dist")
    printed = call(ROOT / "dev", "wheel", folder).stdout
    (path,) = folder.iterdir()
    assert printed == f"{path}\n"
    return path
