"""Parquet and Arrow files, as Arrow, pandas, Polars and DuckDB write them."""

import datetime
import decimal
import json
import random

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

import parashard as ps
from online_jobs import metrics
from parashard import distributed

ROWS = 1500
JOB = """
[data]
train = ["train.csv"]
label = "click"
weight = "weight"
dense = ["price", "cost", "count"]
column.at = {time = ["hour", "weekday"]}
[train]
mode = "sync"
epochs = 1
"""
ALONE = {"servers": 1, "trainers": 1}


def make_table(rows=ROWS, seed=0):
    draw = random.Random(seed)

    def column(make, kind=None):
        return pa.array([None if draw.random() < 0.1 else make() for _ in range(rows)], kind)

    start = datetime.datetime(2026, 3, 1)
    return pa.table(
        {
            "Click": [draw.random() < 0.3 for _ in range(rows)],
            "weight": [draw.choice([0.5, 1.0, 2.25]) for _ in range(rows)],
            "user": column(lambda: draw.choice(["ann", "bob", "zoë", "a,b", " cyd"])),
            "item": column(lambda: draw.randrange(-5, 10**6, 10**5), pa.int32()),
            "size": column(lambda: draw.choice([0.1, 2.5, 100000.0]), pa.float64()),
            "ratio": column(lambda: round(draw.random(), 4)),
            "is_new": column(lambda: draw.random() < 0.5),
            "day": column(lambda: start.date() + datetime.timedelta(draw.randrange(5))),
            "at": column(lambda: start + datetime.timedelta(seconds=draw.randrange(10**6))),
            "seen": column(lambda: draw.sample(range(20), draw.randrange(4))),
            "tags": column(lambda: draw.sample(["x", "y", "z"], draw.randrange(3))),
            "price": column(lambda: draw.randrange(10**4) / 16, pa.float32()),
            "cost": column(lambda: decimal.Decimal(draw.randrange(999)) / 100, pa.decimal128(7, 2)),
            "count": column(lambda: draw.randrange(50), pa.uint8()),
        }
    )


def write_twin(work, table, name="train.csv"):
    pd.DataFrame(table.to_pylist()).to_csv(work.folder / name, index=False)


def with_zone(table):
    at = table["at"].cast(pa.timestamp("us", "UTC")).cast(pa.timestamp("us", "Asia/Tokyo"))
    return table.set_column(table.column_names.index("at"), "at", at)


def categorical(table):
    frame = table.to_pandas().astype({"user": "category", "item": "category"})
    return frame.set_axis(range(5, 5 + 2 * len(frame), 2)).sample(frac=1).sort_index()


def write_pieces(table, path):
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_file(path, table.schema, options=options) as writer:
        writer.write_table(table, 333)


WRITERS = {
    **{
        f"{codec}.parquet": lambda table, path, codec=codec: pq.write_table(
            table, path, compression=codec, row_group_size=400
        )
        for codec in ["none", "snappy", "gzip", "zstd", "lz4", "brotli"]
    },
    "plain.parquet": lambda table, path: pq.write_table(table, path, use_dictionary=False),
    "spark.parquet": lambda table, path: pq.write_table(
        table, path, flavor="spark", store_schema=False, use_compliant_nested_type=False
    ),
    "zoned.parquet": lambda table, path: pq.write_table(with_zone(table), path),
    "pandas.parquet": lambda table, path: categorical(table).to_parquet(path, index=True),
    "polars.parquet": lambda table, path: pl.from_arrow(table).write_parquet(path),
    "duckdb.parquet": lambda table, path: duckdb.from_arrow(table).write_parquet(str(path)),
    "polars.arrow": lambda table, path: pl.from_arrow(table).write_ipc(path),
    "pieces.feather": write_pieces,
}


@pytest.fixture
def table(work):
    made = make_table()
    write_twin(work, made)
    work.write("job.toml", JOB)
    return made


def weights(work, folder):
    work.checkpoint("export", folder, f"{folder}.safetensors").succeed()
    tensors = load_file(work.folder / f"{folder}.safetensors")
    return {name: values.tobytes() for name, values in tensors.items()}


def test_every_writers_file_scores_as_its_csv_twin(work, table):
    work.train(**ALONE)
    for name, write in WRITERS.items():
        write(table, work.folder / name)
    expected = work.predict("train.csv")
    assert len(set(expected)) > ROWS * 0.9
    scores = np.reshape(work.predict(*WRITERS), (-1, ROWS))
    # A matrix product rounds by a row's place in its batch, and batches end with row groups.
    for name, own in zip(WRITERS, scores, strict=True):
        assert own == pytest.approx(expected, abs=1e-6), name


@pytest.mark.parametrize(("name", "trainers"), [("zstd.parquet", 1), ("polars.parquet", 2)])
def test_a_file_trains_the_model_of_its_csv_twin(work, table, name, trainers):
    WRITERS[name](table, work.folder / name)
    work.train(trainers=trainers)
    work.train(f"data.train={name}", "checkpoint.dir=twin", trainers=trainers)
    assert weights(work, "twin") == weights(work, "model")


@pytest.mark.parametrize(("group", "window"), [(100, []), (100, ["data.window=1"]), (2500, [])])
def test_trainers_read_each_row_once(work, group, window):
    rows = pa.table({"click": [i % 2 for i in range(3000)], "id": range(3000)})
    pq.write_table(rows, work.folder / "rows.parquet", row_group_size=group)
    work.write("job.toml", '[data]\ntrain = "rows.parquet"\nlabel = "click"\n')
    result = work.train("train.epochs=1", "data.validation=0.2", *window, trainers=3)
    assert result["train"]["samples"] + result["validation"]["samples"] == 3000
    assert len(weights(work, "model")["embeddings.keys"]) == 8 * result["train"]["samples"]


def test_hive_folders_give_columns_but_named_ones_do_not(work):
    rows = pa.table(
        {"click": [0, 1, 1] * 100, "item": ["i"] * 300, "site": ["a/b", "c", None] * 100}
    )
    pl.from_arrow(rows).write_parquet(work.folder / "split=train", partition_by="site")
    # Spark leaves the column out of the files.
    for path in work.folder.glob("split=train/*/*"):
        pq.write_table(pq.ParquetFile(path).read(["click", "item"]), path)
    work.write("split=train/_SUCCESS", "")
    write_twin(work, rows, "twin.csv")
    work.write("job.toml", '[data]\ntrain = "split=train"\nlabel = "click"\n')
    run = work.start_training("train.epochs=9")
    run.succeed()
    assert "300 training samples from 3 files, with 2 slots" in run.stderr
    of_folders = work.predict("split=train/site=a%2Fb", "split=train/site=c")
    assert [of_folders[0], of_folders[-1]] == work.predict("twin.csv")[:2]
    assert of_folders[0] < 0.2 < 0.8 < of_folders[-1]


def test_a_timestamp_is_the_same_id_in_any_unit(work):
    times = [datetime.datetime(2026, 3, 1, 17, 0, 10 * (i % 2)) for i in range(400)]
    for unit in "ms", "us", "ns":
        rows = pa.table({"click": [0, 1] * 200, "at": pa.array(times, pa.timestamp(unit))})
        pq.write_table(rows, work.folder / f"{unit}.parquet")
    write_twin(work, rows)
    work.write("job.toml", '[data]\ntrain = "train.csv"\nlabel = "click"\n')
    work.train(**ALONE)
    assert work.predict("ms.parquet", "us.parquet", "ns.parquet") == 3 * work.predict("train.csv")


def test_lists_of_floats_are_dense_vectors(work):
    vectors = np.random.default_rng(0).normal(size=(2000, 3))
    rows = pa.table({"click": vectors[:, 2] > 0, "vector": [None, *vectors[1:].tolist()]})
    pq.write_table(rows, work.folder / "rows.parquet")
    work.write("job.toml", '[data]\ntrain = "rows.parquet"\nlabel = "click"\n')
    assert 'column "vector": it holds lists of numbers' in work.start_training().fail()
    work.train("data.dense=vector")
    scores = work.predict("--set=data.dense=vector", "rows.parquet")
    assert np.mean((np.array(scores) > 0.5) == (vectors[:, 2] > 0)) > 0.95
    predictor = ps.Predictor(work.folder / "model")
    assert predictor.predict(rows.to_pylist()[:9]) == pytest.approx(scores[:9])


def damage_column(path, name):
    chunk = pq.ParquetFile(path).metadata.row_group(0).to_dict()["columns"]
    start = next(one for one in chunk if one["path_in_schema"] == name)["data_page_offset"]
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * 64)


def test_only_the_needed_columns_are_read(work, table):
    path = work.folder / "rows.parquet"
    pq.write_table(table.append_column("nested", pa.array([{"a": 1}] * ROWS)), path)
    damage_column(path, "user")
    job = ["data.train=rows.parquet", "data.ignore=['nested', 'user']"]
    assert "rows.parquet: it is damaged" in work.start_training(*job, "data.ignore=nested").fail()
    assert work.train(*job, **ALONE)["train"]["samples"] == ROWS


def changed(name, values):
    def write(table, path):
        pq.write_table(table.set_column(table.column_names.index(name), name, [values]), path)

    return write


def cut(table, path):
    pq.write_table(table, path)
    path.write_bytes(path.read_bytes()[:-100])


@pytest.mark.parametrize(
    ("write", "complaint"),
    [
        (cut, ": it is not a whole Parquet or Arrow file"),
        (lambda _, path: path.write_text("a,b\n1,2\n"), ": it is not a whole Parquet or Arrow"),
        (
            lambda table, path: pq.write_table(table.drop("cost"), path),
            ': there is no column "cost"',
        ),
        (changed("price", ["1"] * 9 + ["dear"] * (ROWS - 9)), ', row 10: column "price": "dear"'),
        (changed("price", [float("inf")] * ROWS), ', row 1: column "price": inf is not a finite'),
        (changed("user", [{"a": 1}] * ROWS), ': column "user" has the type struct<a: int64>'),
        (changed("Click", [[1]] * ROWS), ': column "click": it holds lists'),
        (changed("Click", [1, None] * (ROWS // 2)), ', row 2: column "click": the label is empty'),
        (changed("at", ["soon"] * ROWS), ', row 1: column "at": "soon" is neither a time'),
    ],
)
def test_a_bad_file_is_refused_before_anything_changes(work, table, write, complaint):
    write(table, work.folder / "bad.parquet")
    assert (
        "bad.parquet" + complaint in work.start_training("data.train=bad.parquet", **ALONE).fail()
    )
    assert work.versions() == []


def test_a_file_may_be_remote_or_have_no_ending(work, table):
    pq.write_table(table, work.folder / "000000_0")
    sources = [["data.train=000000_0"], ["data.train=s3://x", "data.download_cmd=cat 000000_0 #"]]
    for source in sources:
        settings = [f"--set={one}" for one in [*source, "data.format=parquet"]]
        report = work.start("data", "check", "job.toml", "--json", *settings).succeed()
        assert json.loads(report)["train"]["rows"] == ROWS


def test_a_pipe_command_still_converts_a_parquet_file(work):
    work.write("rows.parquet", "only the command reads this")
    work.write("job.toml", '[data]\ntrain = "rows.parquet"\nlabel = "click"\n')
    converter = "data.pipe_command=cat >/dev/null; printf 'click,id\\n1,a\\n0,b\\n'"
    assert work.train(converter, **ALONE)["train"]["samples"] == 2


def test_the_daily_loop_reads_folders_of_parquet(work, table):
    for day in 1, 2:
        work.write(f"logs/day=2026030{day}/_SUCCESS", "")
        pq.write_table(make_table(seed=day), work.folder / f"logs/day=2026030{day}/part.parquet")
    online = ["first_day=20260301", "last_day=20260302", "done_file=logs/day={day}/_SUCCESS"]
    work.train("data.train=logs/day={day}", *(f"online.{one}" for one in online))
    assert [line["samples"] for line in metrics(work, "pass")] == [ROWS, ROWS]


@pytest.mark.parametrize("kind", [distributed.InMemoryDataset, distributed.QueueDataset])
@pytest.mark.parametrize("source", ["arrow", "pandas", "polars", "file"])
def test_a_dataset_takes_a_table(tmp_path, kind, source):
    rows = pa.table(
        {
            "other": [0, 0, 0],
            "size": [[1.5, 2], None, [3, 4]],
            "user": ["ann", None, "bob"],
            "items": [[7, 2**60], [], [9]],
            "site": [4, None, 5],
        }
    )
    slots = [distributed.Slot(name, [-1, 1], "int64") for name in ["user", "items", "site"]]
    dataset = kind()
    dataset.init(batch_size=3, use_var=[distributed.Slot("size", [-1, 2], "float32"), *slots])
    if source == "file":
        pq.write_table(rows, tmp_path / "rows.parquet")
        dataset.set_filelist([tmp_path / "rows.parquet"])
    else:
        tables = {"arrow": rows, "pandas": rows.to_pandas(), "polars": pl.from_arrow(rows)}
        dataset.set_table(tables[source])
    if kind is distributed.InMemoryDataset:
        dataset.load_into_memory()
    (batch,) = dataset
    assert batch["size"].tolist() == [[1.5, 2], [0, 0], [3, 4]]
    users = ps.hash(["ann", "bob"], namespace="user").view(np.int64).tolist()
    assert {
        name: [part.tolist() for part in batch[name]] for name in ["user", "items", "site"]
    } == {
        "user": [users, [0, 1, 1]],
        "items": [[7, 2**60, 9], [0, 2, 2]],
        "site": [[4, 5], [0, 1, 1]],
    }


def test_a_table_that_does_not_fit_is_refused():
    dataset = distributed.InMemoryDataset()
    dataset.init(use_var=[distributed.Slot("user", [-1, 1], "int64")])
    with pytest.raises(TypeError, match="an Arrow table or a DataFrame, not list"):
        dataset.set_table([1])
    for columns, complaint in ({"users": [1]}, 'no column "user"'), ({"user": [0.5]}, "row 1"):
        dataset.set_table(pa.table(columns))
        with pytest.raises(ValueError, match=complaint):
            dataset.load_into_memory()
