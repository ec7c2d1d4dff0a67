"""`parashard checkpoint import-paddle`, on files in PaddlePaddle's text format."""

import gzip
import json
import math

import pytest

BIG = 2**64 - 1
# For each rule: what follows embed_w, what follows embedx, and the row's state with and without.
RULES = {
    "naive": ("", "", [], []),
    "adagrad": ("0.5", "2", [0.5, 2], [0.5, 0]),
    "std_adagrad": ("0.5", "2 4", [0.5, 2, 4], [0.5, 0, 0]),
    "adam": (
        "0.125 0.5 0.6561 0.996006",
        "1 -1 2 4 0.81 0.998001",
        [0.125, 1, -1, 0.5, 2, 4, 3],
        [0.125, 0, 0, 0.5, 0, 0, 3],
    ),
}


def write_checkpoint(work, rule):
    embed_state, embedx_state, _, _ = RULES[rule]
    work.write(
        "paddle/000/part-000-00000",
        f"7 1 2 0.3 40 3 0.25 {embed_state} -1.5 2e-05 {embedx_state}\n",
    )
    short = f"{BIG} -1 0 0 2 1 -0.75 {embed_state}\n"
    (work.folder / "paddle/000/part-001-00001.gz").write_bytes(gzip.compress(short.encode()))
    work.write("paddle/001/part-000", "0.5 1 2\n")


def run_import(work, rule, *flags):
    return work.checkpoint(
        "import-paddle", "paddle", "imported", "--dim=2", f"--rule={rule}", *flags
    )


def get(work, folder, key):
    return json.loads(work.checkpoint("get", folder, key).succeed())


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_imports_with_and_without_embedx(work, rule):
    write_checkpoint(work, rule)
    run = run_import(work, rule, "--date=20211111")
    assert 'table "000": 2 rows' in run.succeed()
    assert "leaving out paddle/001" in run.stderr
    full, short = get(work, "imported", 7), get(work, "imported", BIG)
    assert (full["weights"], full["optimizer_state"]) == ([0.25, -1.5, 2e-05], RULES[rule][2])
    assert (short["weights"], short["optimizer_state"]) == ([-0.75, 0, 0], RULES[rule][3])
    assert (full["shows"], full["clicks"], full["last_seen"]) == (40, 3, "20211109")


@pytest.mark.parametrize("rule", ["adagrad", "std_adagrad"])
def test_an_adagrad_row_takes_the_step_that_paddle_would(work, rule):
    write_checkpoint(work, rule)
    with (work.folder / "paddle/000/part-000-00000").open("a") as part:
        part.write(f"8 1 0 0 9 1 0.5 1 0.5 -2 {RULES[rule][1]}\n")
    run_import(work, rule, "--name=embeddings").succeed()
    work.write("one.txt", "1 1 1 7 1 8\n")
    slots = ", ".join(f'{{name = "{name}", type = "uint64"}}' for name in ["click", "a", "b"])
    work.write(
        "job.toml",
        f"""
        data = {{train = "one.txt", format = "multislot", label = "click", slots = [{slots}]}}
        model = {{type = "fm", dim = 2}}
        checkpoint.init_from = "imported"
        """,
    )
    assert "with optimizer paddle_" in work.start_training().fail()
    work.train(f"optimizer.sparse.type=paddle_{rule}")

    bias = math.log(1.5 / 0.5)  # One click, and half a sample of each class.
    logit = bias + 0.25 + 0.5 + (-1.5 * 0.5 + 2e-05 * -2)
    error = 1 / (1 + math.exp(-logit)) - 1
    gradients = [error, error * 0.5, error * -2]
    sums = [0.5, 2, 2 if rule == "adagrad" else 4]
    steps = [0.05 * g * math.sqrt(3 / (3 + sum_)) for g, sum_ in zip(gradients, sums, strict=True)]
    row = get(work, "model", 7)
    expected = [w - step for w, step in zip([0.25, -1.5, 2e-05], steps, strict=True)]
    assert row["weights"] == pytest.approx(expected, rel=1e-5)
    squares = [g * g for g in gradients]
    added = [squares[0], (squares[1] + squares[2]) / 2] if rule == "adagrad" else squares
    state = [old + new for old, new in zip(RULES[rule][2], added, strict=True)]
    assert row["optimizer_state"] == pytest.approx(state, rel=1e-5)
    assert (row["shows"], row["clicks"]) == (41, 4)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("9 1 0 0 1 0 0.5 1 2 3\n", "part-000-00000:2: the line has 10 fields"),
        ("9 1 0 0 1 0 nan 1\n", 'part-000-00000:2: field 7, "nan", is not a finite number'),
        ("x 1 0 0 1 0 0.5 1\n", '"x" is not a key'),
        ("9 1 0 0 1 0 0.5 -1\n", "negative"),
        ("9 1 0 0 1 0 0.5 1", "part-000-00000:2: the line has no end"),
        ("7 1 0 0 1 0 0.5 1\n", "has the key 7 twice"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_is_written(work, line, complaint):
    write_checkpoint(work, "adagrad")
    with (work.folder / "paddle/000/part-000-00000").open("a") as part:
        part.write(line)
    assert complaint in run_import(work, "adagrad").fail()
    assert list(work.folder.glob("imported/*")) == []


def test_a_line_that_goes_on_and_on_is_not_held_whole(work):
    write_checkpoint(work, "adagrad")
    packed = gzip.compress(b"\n" + b"1" * (65 << 20), compresslevel=1)
    (work.folder / "paddle/000/part-001-00001.gz").write_bytes(packed)
    complaint = "part-001-00001.gz:2: the line is longer than 64 MiB"
    assert complaint in run_import(work, "adagrad").fail()


def test_a_table_that_lacks_a_shard_is_refused(work):
    work.write("paddle/000/part-000-00000", "")
    work.write("paddle/000/part-000-00002", "")
    run = work.checkpoint("import-paddle", "paddle", "imported", "--dim=2", "--rule=naive")
    assert "only 2 of the shards 0 to 2" in run.fail()
    assert work.versions("imported") == []
