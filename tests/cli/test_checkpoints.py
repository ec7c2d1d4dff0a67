"""`parashard checkpoint`, on what training saves."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

from click_data import pair_rows, write_pair_job

SAVING = [
    "train.batch_size=256",
    "checkpoint.every_steps=2",
    "checkpoint.deltas=2",
    "train.epochs=4",
]


def get(work, *arguments):
    return json.loads(work.checkpoint("get", "model", *arguments).succeed())


def test_keep_prunes_all_but_the_chains_of_the_newest(work):
    write_pair_job(work)
    work.train(*SAVING, "checkpoint.keep=3")
    lines = [line.split() for line in work.checkpoint("list", "model").succeed().splitlines()]
    kinds = {int(line[0].removeprefix("version-")): line[1] for line in lines}
    assert kinds == {4: "base", 5: "delta", 6: "delta", 7: "base", 8: "delta"}
    assert "after 2 epochs and 2 steps" in " ".join(lines[1])
    assert "embeddings: 89 rows of dim 9" in " ".join(lines[-1])
    assert work.checkpoint("verify", "model").succeed().count("  ok\n") == 5


def test_verify_names_the_damage_and_the_versions_that_it_spoils(work):
    write_pair_job(work)
    work.train(*SAVING)
    part = work.folder / "model/version-000005/table-1.shards-0000-0063"
    part.write_bytes(part.read_bytes()[:-1] + b"\xff")
    run = work.checkpoint("verify", "model")
    assert "version-000005/table-1.shards-0000-0063 is damaged" in run.fail()
    assert [line.endswith("  ok") for line in run.stdout.splitlines()] == [
        True,
        False,
        False,
        True,
        True,
    ]

    # A version without its manifest is never passed over for an older one.
    (work.folder / "model/version-000008/manifest").unlink()
    for command in [("predict", "job.toml", "test.csv"), ("train", "job.toml", "--resume")]:
        assert "version-000008/manifest: No such file" in work.start(*command).fail()
    shutil.rmtree(work.folder / "model/version-000004")
    assert "version-000004/manifest" in work.checkpoint("list", "model").fail()


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_get_shows_a_keys_counts_and_whether_it_was_admitted(work, mode):
    write_pair_job(work)
    work.train("admission.count=50", "train.batch_size=16", f"train.mode={mode}")
    rows = [row.split(",") for row in pair_rows(2000, 0)]
    shows = Counter(row[1] for row in rows)
    clicks = Counter(row[1] for row in rows if row[0] == "1")
    for user in [max(shows, key=shows.get), min(shows, key=shows.get)]:
        row = get(work, user, "--namespace=user")
        assert (row["shows"], row["clicks"]) == (shows[user], clicks[user])
        assert row["admitted"] == (shows[user] >= 50) == ("weights" in row)
        assert get(work, row["key"], "--table=embeddings") == row
    assert len(get(work, 0, "--table=dense")["weights"]) == 256
    assert "has no key 5" in work.checkpoint("get", "model", 5).fail()
    assert "--namespace" in work.checkpoint("get", "model", "u1").fail(2)
    assert 'only "dense", "embeddings"' in work.checkpoint("get", "model", 5, "--table=x").fail()


def test_an_export_is_enough_to_score_without_parashard(work):
    write_pair_job(work)
    work.train(*SAVING, "model.type=fm", "data.buckets=false")
    work.checkpoint("export", "model", "fm.safetensors", "--optimizer-state").succeed()
    tensors = load_file(work.folder / "fm.safetensors")
    with safe_open(work.folder / "fm.safetensors", "numpy") as file:
        card = json.loads(file.metadata()["model"])
    assert card["format"] == "csv"
    assert tensors["embeddings.keys"].dtype == np.uint64
    assert tensors["embeddings.shows"].sum() == 4 * 2 * 2000

    _, user, item, price = pair_rows(1, 1)[0].split(",")
    rows = [get(work, user, "--namespace=user"), get(work, item, "--namespace=item")]
    places = [tensors["embeddings.keys"].tolist().index(row["key"]) for row in rows]
    assert np.array_equal(
        tensors["embeddings.optimizer_state"][places[0]], np.float32(rows[0]["optimizer_state"])
    )
    weights = tensors["embeddings.weights"][places]
    bias, price_weight, *price_vector = tensors["dense.weights"]
    (column,) = card["dense"]
    x = (np.log1p(float(price)) - column["mean"]) / column["deviation"]
    x = np.clip(x, column["low"], column["high"])
    a, b, c = weights[0, 1:], weights[1, 1:], x * np.array(price_vector)
    logit = bias + weights[:, 0].sum() + x * price_weight + a @ b + a @ c + b @ c
    assert 1 / (1 + np.exp(-logit)) == pytest.approx(work.predict("test.csv")[0], abs=1e-6)


def test_an_export_goes_by_the_ending_of_its_name(work):
    write_pair_job(work)
    work.train()
    for ending in [".pt", ".npz"]:
        error = work.checkpoint("export", "model", f"out{ending}").fail(2)
        assert f'the ending "{ending}"' in error
    assert list(work.folder.glob("out*")) == []
    work.checkpoint("export", "model", "./out").succeed()
    assert "dense.weights" in load_file(work.folder / "out")
    assert "out exists" in work.checkpoint("export", "model", "out").fail()


def test_a_full_disk_leaves_the_last_checkpoint_and_no_half_export(work):
    write_pair_job(work)
    work.train()
    scores = work.predict("test.csv")
    for settings in [["train.epochs=2"], ["train.epochs=1000000", "checkpoint.every_steps=1"]]:
        run = work.start_training(*settings, resume=True, file_limit=10_000)
        assert "cannot save the model" in run.fail()
    assert (
        "File too large"
        in work.start("checkpoint", "export", "model", "out", file_limit=10_000).fail()
    )
    assert [path.name for path in work.folder.glob("model/version-*")] == ["version-000001"]
    assert list(work.folder.glob("out*")) == []
    assert work.predict("test.csv") == scores
