"""`checkpoint export` to ONNX and to Parquet."""

import numpy as np
import onnx
import onnxruntime
import pyarrow.parquet
import pytest

import parashard as ps
from parashard._common._cuckoo import CuckooIndex
from served_models import DENSE, MODELS, predict, train, write_csv


def export(work, name, *flags):
    work.checkpoint("export", "model", name, *flags).succeed()
    return work.folder / name


def run_onnx(path, inputs):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def padded(lists, padding):
    width = max(map(len, lists), default=1)
    return np.array([some + [padding] * (width - len(some)) for some in lists], object).reshape(
        -1, width
    )


def as_keys(work, name, texts):
    return ps.hash(texts, name, model=work.folder / "model").view(np.int64)


def inputs_of(work, rows, as_text=False):
    terms = [[term.split(":") for term in row["terms"].split()] for row in rows]
    texts = {
        name: np.array([row[name] for row in rows], object) for name in ("user", "item", "vip")
    }
    texts["tags"] = padded([row["tags"].split("|") for row in rows], "")
    texts["terms"] = padded([[text for text, _ in some] for some in terms], "")
    inputs = texts if as_text else {name: as_keys(work, name, some) for name, some in texts.items()}
    inputs["terms.weights"] = padded([[weight for _, weight in some] for some in terms], 0).astype(
        np.float32
    )
    inputs["ts"] = np.array(
        [int(row["ts"]) if row["ts"] else "NaT" for row in rows], "datetime64[s]"
    ).view(np.int64)
    return inputs | {
        name: np.array([row[name] or "nan" for row in rows], np.float32) for name in DENSE
    }


@pytest.mark.parametrize("model", MODELS)
def test_onnxruntime_gets_the_scores_of_predict(work, model):
    rows, (expected,) = train(work, f"model.type={model}")
    by_key, by_text = export(work, "keys.onnx"), export(work, "texts.onnx", "--ids", "job.toml")
    assert run_onnx(by_key, inputs_of(work, rows))["score"] == pytest.approx(expected, abs=1e-5)
    assert run_onnx(by_key, inputs_of(work, rows[:1]))["score"] == pytest.approx(
        expected[:1], abs=1e-5
    )
    respelled = [
        row | {"vip": row["vip"].lower() or "NULL", "item": row["item"] and row["item"] + ".0"}
        for row in rows
    ]
    for given in rows, respelled:
        scores = run_onnx(by_text, inputs_of(work, given, as_text=True))["score"]
        assert scores == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        (['data.label=["click", "buy"]', 'data.ignore=["spend"]'], 1500),
        (["data.label=spend", 'data.ignore=["click", "buy"]', "model.loss=squared"], 1500),
        (["data.negative_rate=0.1", "model.hidden=[16]"], 120_000),
    ],
    ids=["labels", "regression", "large data"],
)
def test_other_kinds_of_model(work, settings, count):
    rows, expected = train(work, *settings, count=count)
    scores = run_onnx(export(work, "model.onnx"), inputs_of(work, rows))
    assert list(scores) == (["click", "buy"] if len(expected) > 1 else ["score"])
    assert np.array(list(scores.values())) == pytest.approx(np.array(expected), rel=1e-5, abs=1e-5)


def test_columns_that_the_job_does_not_describe(work):
    rows = [
        {"click": i % 2, "score": f"[{i % 2}, {i % 7 + 2}]", "price": f"{i % 50 / 7:.3f}"}
        for i in range(500)
    ]
    write_csv(work, "train.csv", rows)
    work.write("job.toml", '[data]\ntrain = ["train.csv"]\nlabel = "click"\nvalidation = 0\n')
    work.train(servers=1, trainers=1)
    prices = [row["price"] for row in rows]
    inputs = {
        "score": as_keys(work, "score", [[i % 2, i % 7 + 2] for i in range(500)]),
        "price": as_keys(work, "price", prices),
        "price.value": np.array(prices, np.float32),
    }
    scores = run_onnx(export(work, "model.onnx", "--list", "Score"), inputs)
    assert scores["score.output"] == pytest.approx(predict(work, "train.csv")[0], abs=1e-5)
    assert "not 'scor'" in work.checkpoint("export", "model", "m.onnx", "--list", "scor").fail()


def test_ids_that_are_numbers(work):
    pairs = [[(i % 7, 1), (10 + i % 5, 3.5 * (i % 9 + 1))][: 1 + i % 2] for i in range(900)]
    lines = [
        " ".join([str(i % 7 % 2), *(f"{k}:{w}" for k, w in some)]) for i, some in enumerate(pairs)
    ]
    work.write("train.txt", "\n".join(lines))
    work.write("job.toml", '[data]\ntrain = ["train.txt"]\nformat = "libsvm"\nvalidation = 0\n')
    work.train(servers=1, trainers=1)
    path = export(work, "model.onnx")
    name = onnx.load(path).graph.input[0].name
    inputs = {
        name: padded([[key for key, _ in some] for some in pairs], 0).astype(np.int64),
        f"{name}.weights": padded([[weight for _, weight in some] for some in pairs], 0).astype(
            np.float32
        ),
    }
    assert run_onnx(path, inputs)["score"] == pytest.approx(predict(work, "train.txt")[0], abs=1e-5)
    table = pyarrow.parquet.read_table(export(work, "rows.parquet", "--ids", "job.toml"))
    assert table["id"].to_pylist() == list(map(str, table["key"].to_pylist()))


def test_each_of_many_small_numbers_gets_its_text(work):
    work.write("train.txt", "\n".join(f"{i % 2} {i}:1" for i in range(1, 3000)))
    work.write("job.toml", '[data]\ntrain = ["train.txt"]\nformat = "libsvm"\nvalidation = 0\n')
    work.train(servers=1, trainers=1)
    table = pyarrow.parquet.read_table(export(work, "rows.parquet", "--ids", "job.toml"))
    assert set(table["id"].to_pylist()) == set(map(str, range(1, 3000)))

    whole = work.checkpoint("export", "model", "m.onnx", "--ids", "job.toml")
    whole.succeed()
    name = onnx.load(work.folder / "m.onnx").graph.input[0].name
    assert whole.stderr.splitlines() == [
        f"input '{name}': string [rows, ids of {name}]",
        f"input '{name}.weights': float32 [rows, ids of {name}]",
        "output 'score': float32 [rows]",
    ]

    work.write("train.txt", "1 7:1\n")
    refusal = work.checkpoint("export", "model", "few.onnx", "--ids", "job.toml").fail()
    assert "lacks the ids of 2,998 of the model's 2,999 rows" in refusal
    assert not (work.folder / "few.onnx").exists()
    partial = work.checkpoint("export", "model", "few.parquet", "--ids", "job.toml")
    partial.succeed()
    assert partial.stderr == "rows whose id is not in the job's data: 2,998\n"


def test_a_large_model_has_its_tables_in_a_second_file(work):
    rows, (expected,) = train(work)
    script = "import parashard._export._onnx as o, parashard._hosting as h\n"
    script += "o._MAX_MODEL_BYTES = 9; h.main()"
    work.python("-c", script, "checkpoint", "export", "model", "big.onnx").succeed()
    model, data = sorted(work.folder.glob("big.onnx*"))
    assert data.name == "big.onnx.data"
    assert data.stat().st_size > model.stat().st_size
    assert run_onnx(model, inputs_of(work, rows))["score"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("step", [1, 2**32, 1251 * 1252, -(2**53)])
def test_the_index_finds_keys_of_any_pattern(step):
    keys = np.arange(999) * step
    index = CuckooIndex.of(keys)
    places = index.slots[keys[:, None] % index.moduli + index.starts]
    assert ((places * (index.keys[places] == keys[:, None])).sum(1) == np.arange(1, 1000)).all()


def test_parquet_has_every_row_with_its_id(work, client):
    train(work)
    client.load(work.folder / "model")
    plain = pyarrow.parquet.read_table(export(work, "plain.parquet"))
    named = pyarrow.parquet.read_table(export(work, "named.parquet", "--ids", "job.toml"))
    assert plain.column_names == ["table", "key", "vector"]
    assert named.drop(["namespace", "id"]).equals(plain)
    embeddings, keys = client.table("embeddings"), plain["key"].to_numpy()
    assert set(plain["table"].to_pylist()) == {"embeddings"}
    assert len(set(keys)) == len(keys) == len(embeddings)
    assert np.array_equal(np.array(plain["vector"].to_pylist(), np.float32), embeddings.pull(keys))

    assert named["id"].null_count == 0
    key_of = {(row["namespace"], row["id"]): row["key"] for row in named.to_pylist()}
    assert len(key_of) == len(keys)
    for name, text in (
        ("user", "ü7"),
        ("item", "7"),
        ("vip", "True"),
        ("tags", "t3"),
        ("ts", "hour=5"),
    ):
        assert key_of[name, text] == ps.hash([text], name, model=work.folder / "model")[0]
    assert {("age.buckets", "empty"), ("price.buckets", "9.99"), ("user*item", "ü7*7")} <= set(
        key_of
    )


def test_any_tables_become_parquet_but_not_onnx(work, client):
    client.sparse_table("narrow", 1).assign([2**64 - 1], [[1]])
    client.sparse_table("none", 2)
    wide = client.sparse_table("wide", 300)
    wide.assign(np.arange(20_000), np.ones((20_000, 300)))
    client.dense_table("dense", [1, 2])
    client.save(work.folder / "model")
    wide.delete([5])
    client.save(work.folder / "model", delta=True)
    file = pyarrow.parquet.ParquetFile(export(work, "rows.parquet"))
    rows = file.read()
    assert rows[:1].to_pylist() == [{"table": "narrow", "key": 2**64 - 1, "vector": [1]}]
    assert set(rows["key"][1:].to_pylist()) == set(range(20_000)) - {5}
    assert file.num_row_groups > 2

    assert "ps.torch.freeze" in work.checkpoint("export", "model", "m.onnx").fail()
    assert (
        "--ids needs" in work.checkpoint("export", "model", "m.parquet", "--ids", "job.toml").fail()
    )
    assert "only for" in work.checkpoint(
        "export", "model", "m.safetensors", "--ids", "job.toml"
    ).fail(2)
    full = work.start("checkpoint", "export", "model", "m.parquet", file_limit=100_000)
    assert "cannot write m.parquet" in full.fail()
    assert list(work.folder.glob("m.*")) == []
