import pytest

import parashard as ps
from etcd_members import Etcd


@pytest.fixture
def etcd(work):
    return Etcd(work)


@pytest.fixture
def connect(work, monkeypatch):
    """Connects this process to the servers of `work`, whose folder becomes the current one."""
    monkeypatch.setenv("XDG_CONFIG_HOME", work.environment["XDG_CONFIG_HOME"])
    monkeypatch.chdir(work.folder)
    return ps.connect
