"""Scanning a table, deleting rows, and dropping tables."""

import numpy as np
import pytest

import parashard as ps
from harness import wait_until
from parashard.distributed import CountFilterEntry


def scanned(table, **options):
    return {
        key: row
        for keys, rows in table.scan(**options)
        for key, row in zip(keys.tolist(), rows.tolist(), strict=True)
    }


def test_a_scan_gives_each_row_once_in_whole_batches(client):
    table = client.sparse_table("items", 500, ps.optim.Adam(), admission=CountFilterEntry(2))
    assert list(table.scan()) == []
    keys = np.array([0, 2**64 - 1, *range(1, 6999)], np.uint64)
    table.assign(keys, np.arange(7000)[:, None] * np.ones(500))
    table.push(np.arange(10_000, 11_000), np.ones((1000, 500)))
    batches = list(table.scan(batch_size=3000))
    assert [len(some) for some, _ in batches] == [3000, 3000, 1000]
    assert sorted(np.concatenate([some for some, _ in batches])) == sorted(keys)
    assert all(np.array_equal(table.pull(some), rows) for some, rows in batches)
    with pytest.raises(ValueError, match="batch_size"):
        table.scan(batch_size=0)

    assert sum(table.delete(some) for some, _ in table.scan(batch_size=1000)) == 7000
    assert len(table) == 0


def test_a_deleted_key_starts_anew(client):
    table = client.sparse_table("items", 2, ps.optim.Adagrad(0.1))
    first = table.pull([1])
    table.push([1, 2], np.ones((2, 2)))
    stepped = table.pull([1])
    assert table.delete([[1, 1], [3, -1]]) == 1
    assert table.delete([1]) == table.delete([]) == 0
    assert np.array_equal(table.pull([1]), first)
    table.push([1], np.ones((1, 2)))
    assert np.array_equal(table.pull([1]), stepped)


def test_deletions_reach_the_spill_the_log_checkpoints_and_followers(work, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", work.environment["XDG_CONFIG_HOME"])
    address = f"127.0.0.1:{work.reserve_port()}"

    def start():
        run = work.start("serve", "--listen", address, "--dir", "state", "--memory", "16MiB")
        run.await_output("\n")
        return run

    server, keys, folder = start(), np.arange(40_000), work.folder / "model"
    with (
        ps.connect([address]) as client,
        ps.connect([work.serve("--follow", folder)[1]]) as follower,
    ):
        for name in "dropped", "kept":
            client.sparse_table(name, 128).assign(keys, np.ones((len(keys), 128)))
        assert list((work.folder / "state").rglob("*.sst"))
        client.save(folder)
        assert client.table("kept").delete(keys[::100]) == 400
        client.drop_table("dropped")
        # This one could meet the spilled rows of another.
        client.drop_table(client.sparse_table("brief", 3).name)
        client.sparse_table("dropped", 7).assign([5], np.ones((1, 7)))
        delta = client.save(folder, delta=True)
        assert sum(file.stat().st_size for file in (folder / delta).iterdir()) < 1 << 20

        def check(reader):
            assert reader.tables() == ["dropped", "kept"]
            assert reader.table("dropped").pull(keys, "zeros").sum() == 7
            assert np.array_equal(reader.table("kept").pull(keys, "zeros")[:, 0], keys % 100 != 0)
            assert len(reader.table("kept")) == 39_600

        wait_until(lambda: len(follower.table("kept")) < 40_000)
        check(follower)
        with pytest.raises(RuntimeError, match="Parquet"):
            follower.table("kept").scan()
        with pytest.raises(RuntimeError, match="read-only"):
            follower.drop_table("kept")
        server.process.kill()
        server.wait()
        start()
        check(client)
        assert set(scanned(client.table("kept"))) == set(keys[keys % 100 != 0].tolist())
        client.load(folder)
        check(client)


def test_a_dropped_table_is_gone_for_all_clients(client):
    items, dense = client.sparse_table("items", 2), client.dense_table("bias", [1.0])
    with ps.connect(client.endpoints) as other:
        theirs = other.table("items")
        items.push_async([1], [[1, 1]])
        assert client.tables() == ["bias", "items"]
        client.drop_table("items")
        client.drop_table("bias")
        assert other.tables() == []
        for use in (lambda: items.pull([1]), lambda: theirs.pull([1]), items.scan, dense.pull):
            with pytest.raises(LookupError, match=r"no table|no longer"):
                use()
        with pytest.raises(LookupError, match="no table 'items'"):
            client.drop_table("items")
        assert scanned(client.sparse_table("items", 3)) == {}
        with pytest.raises(ValueError, match="items"):
            theirs.push([1], [[1, 1]])
