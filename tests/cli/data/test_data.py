"""Data as people have it: its formats, its check, and more of it than fits in memory."""

import json
import os
import re
import signal
import subprocess

import pytest
from safetensors.numpy import load_file

from click_data import HEADER, JOB, pair_rows, write_pair_job
from online_jobs import metrics

ADULT = """
[data]
train = ["{0}/adult.train.csv"]
test = ["{0}/adult.test.csv"]
columns = ["age", "work", "fnlwgt", "school", "years", "marriage", "job", "family", "race", "sex",
           "gain", "loss", "hours", "country", "income"]
label = "income"
positive = ">50K"
dense = ["age", "fnlwgt", "years", "gain", "loss", "hours"]

[train]
epochs = 3
"""
ALONE = {"servers": 1, "trainers": 1}


def checking(work, *settings):
    return work.start("data", "check", "job.toml", "--json", *[f"--set={one}" for one in settings])


def check(work, *settings):
    return json.loads(checking(work, *settings).succeed())


def write_job(work, text, **keys):
    work.write("data.txt", text)
    lines = [
        f"{key} = {json.dumps(value)}" for key, value in ({"train": "data.txt"} | keys).items()
    ]
    work.write("job.toml", "\n".join(["[data]", *lines]))


def test_raw_adult_names_its_full_stop_and_then_learns(work, real_data):
    work.write("job.toml", ADULT.format(real_data))
    for run in [work.start_training(), checking(work)]:
        assert 'the test data has the label "<=50k."' in run.fail()
    result = work.train("data.pipe_command=sed 's/[.]$//'")
    assert result["test"]["samples"] == 16_281
    assert result["test"]["auc"] >= 0.895


@pytest.mark.parametrize(
    ("name", "keys", "expected"),
    [
        (
            "paddlerec.slot.txt",
            {"format": "slot", "label": "click", "dense": ["dense_feature"]},
            (80, 23, 26, 13),
        ),
        ("xlearn.libffm", {"format": "libffm"}, (200, 48, 18, 0)),
    ],
)
def test_the_slot_and_libffm_samples(work, real_data, name, keys, expected):
    write_job(work, (real_data / name).read_text(), **keys)
    found = check(work)["train"]
    assert (
        found["rows"],
        found["positives"],
        len(found["sparse"]),
        len(found["dense"]),
    ) == expected
    assert work.train()["train"]["samples"] == len(work.predict("data.txt")) == expected[0]


def test_a_rare_slot_is_found_wherever_it_is(work):
    write_job(work, "y:1 a:1\n" * 200_000, train=["data.txt", "rare.txt"], format="slot", label="y")
    work.write("rare.txt", "y:0 a:2 rare:9\n")
    work.train("model.type=lr", "train.batch_size=10000")
    assert work.row("model", 9, "embeddings")["shows"] == 1


def test_the_check_reports_rows_rejects_and_slots(work):
    rows = [f"{row % 4 == 0:d},r{row},u{row % 7}|u9,{row % 3 or ''},\n" for row in range(5000)]
    rows[10] = "1,r,u,dear,\n"
    write_job(work, "y,row,user,price,void\n" + "".join(rows), label="y", dense=["price"])
    run = checking(work, "data.column.user.separator=|")
    assert "1 bad row, more than the 0" in run.fail()
    report = json.loads(run.stdout)
    train = report["train"]
    assert (train["rows"], train["positives"], train["rejected_rows"]) == (4999, 1250, 1)
    assert train["first_rejected"] == ['data.txt:12: column "price": "dear" is not a number']
    row, user, _ = train["sparse"]
    assert user == {"name": "user", "filled": 4999, "ids": 9998, "most_ids": 2, "distinct_ids": 8}
    assert row["distinct_ids"] == pytest.approx(4999, rel=0.1)
    assert train["dense"] == [{"name": "price", "filled": 3332, "min": 1, "mean": 1.5, "max": 2}]
    assert [note.split()[0] for note in report["notes"]] == ['"row"', '"void"']
    text = work.start("data", "check", "job.toml", "--set=data.max_bad_rows=1").succeed()
    assert "train: 4,999 rows in 1 file, 1,250 positive (25.0%), 1 rejected" in text
    assert not (work.folder / "model").exists()


def test_the_check_says_which_columns_are_inferred_as_dense(work):
    rows = [f"{row % 2},{row % 300 / 4},{row % 300},{row % 9 + 0.5}\n" for row in range(3000)]
    write_job(work, "y,price,item,size\n,,,\n" + "".join(rows), label="y")
    (note,) = check(work)["notes"]
    assert 'both as ids and as dense values: "price".' in note
    assert check(work, "data.dense=['price']")["notes"] == []
    assert check(work, "data.sparse=['price', 'item']")["notes"] == []
    assert check(work, "data.column.price.separator='.'")["notes"] == []


def test_zstd_in_several_frames_and_cut_short(work):
    write_pair_job(work)
    expected = check(work)["train"]
    path = work.folder / "train.csv"
    text = path.read_bytes()
    packed = b"".join(
        subprocess.check_output(["zstd"], input=half) for half in (text[:999], text[999:])
    )
    path.write_bytes(packed)
    assert check(work)["train"] == expected
    path.write_bytes(packed[:-5])
    assert "train.csv: the zstd data ends early" in checking(work).fail()
    path.write_bytes(packed[:-1] + bytes([packed[-1] ^ 1]))
    assert "train.csv: the zstd data is damaged" in checking(work).fail()


def test_names_never_reach_a_shell_as_code(work):
    name = 'it\'s "a" $(touch hacked) `touch hacked`; touch hacked.csv'
    work.write(name, HEADER + "".join(pair_rows(10, 0)))
    work.write(f"store:/{name}", HEADER + "".join(pair_rows(20, 0)))
    write_job(
        work,
        "",
        train=[name, f"store:/{name}"],
        label="click",
        pipe_command="cat | cat",
        download_cmd="cat",
    )
    assert work.train()["train"]["samples"] == 30
    assert list(work.folder.glob("hacked*")) == []
    assert "needs a download_cmd" in checking(work, "data.download_cmd=").fail()
    error = checking(work, 'data.download_cmd=head -3 "$1"; echo no route >&2; exit 4').fail()
    assert all(
        piece in error for piece in ["store:/it's", "the download command", "status 4", "no route"]
    )


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("id,y,a\nr1,1,x\nr 2,0,z\n", {"ins_id": "id"}),
        ("y:1 a:5 id:r1\nid:r2 y:0 a:6\n", {"format": "slot", "ins_id": "id"}),
        (
            "1 r1 1 hi 1 1 1 5\n1 r2 1 ho 1 0 1 6\n",
            {"format": "multislot", "parse_ins_id": True, "parse_content": True},
        ),
    ],
)
def test_instance_ids_are_no_features_and_come_with_the_scores(work, text, keys):
    write_job(work, text, label="y", **keys)
    slots = "--set=data.slots=[{name='y'}, {name='a'}]"
    work.train(slots.removeprefix("--set="), **ALONE)
    assert [
        slot["name"] for slot in check(work, slots.removeprefix("--set="))["train"]["sparse"]
    ] == ["a"]
    lines = work.start("predict", "job.toml", slots, "--ins-ids", "data.txt").succeed().splitlines()
    assert [line.split("\t")[0].replace(" ", "") for line in lines] == ["r1", "r2"]
    assert [float(line.split("\t")[1]) for line in lines] == work.predict(slots, "data.txt")


@pytest.mark.parametrize(
    ("make", "keys", "complaint"),
    [
        (lambda: "y,a\n1," + "x" * (65 << 20), {}, "line 2 is longer than 64 MiB"),
        (lambda: "y," + ",".join(f"c{i}" for i in range(16_384)), {}, "more than 16,384 cells"),
        (lambda: "y,a\n1,x\n" + "," * 10**7 + "\n", {}, "more than 16,384 cells"),
        (
            lambda: "y:1 " + " ".join(f"{i}:1" for i in range(10**5)),
            {"format": "slot"},
            "more than 16,384 slots",
        ),
        (lambda: "y:1" + " a:1" * (2**20 + 1), {"format": "slot"}, "more than 1,048,576 values"),
        (lambda: "y:1" + " a:1" * 65_537, {"format": "slot", "dense": "a"}, "the limit is 65,536"),
        (lambda: "1" + " 1:1" * (2**20 + 1), {"format": "libsvm"}, "more than 1,048,576 values"),
    ],
)
def test_limits_are_named(work, make, keys, complaint):
    write_job(work, make(), label="y", **keys)
    run = checking(work)
    assert complaint in run.fail() + run.stdout


def test_the_most_columns_are_read(work):
    text = "y," + ",".join(f"c{i}" for i in range(16_383)) + "\n1" + ",x" * 16_383
    work.write("test.txt", text)
    write_job(work, text, label="y", test="test.txt")
    assert len(check(work)["test"]["sparse"]) == 16_383


def write_numbered_files(work):
    """Uneven files in which each row has an id of its own."""
    first = 0
    for part, size in enumerate([900, 0, 30, 400, 1, 250, 700, 120]):
        rows = (f"{row % 2},u{row},i{row % 2},1\n" for row in range(first, first + size))
        text = HEADER + "".join(rows)
        work.write(f"logs/{part}.csv", text)
        work.write(f"copies/{part}.csv", text)
        first += size
    work.write("job.toml", JOB.replace("train.csv", "logs").replace("test.csv", "copies"))
    return first


@pytest.mark.parametrize(
    "settings",
    [
        ["train.shuffle=global"],
        ["data.window=1"],
        [
            "data.window=20KB",
            "train.shuffle=global",
            "train.mode=sync",
            "data.pipe_command=cat | cat",
        ],
        ["data.window=1", "train.shuffle=global", "train.use_ps_gpu=true", "train.device=cpu"],
    ],
)
def test_windows_and_global_shuffles_lose_and_repeat_nothing(work, settings):
    rows = write_numbered_files(work)
    result = work.train(*settings, "train.epochs=2", "data.buckets=false", trainers=3)
    assert (result["train"]["samples"], result["test"]["samples"]) == (2 * rows, rows)
    work.checkpoint("export", "model", "out.safetensors").succeed()
    shows = sorted(load_file(work.folder / "out.safetensors")["embeddings.shows"])
    assert shows == [2] * rows + [rows - 1, rows + 1]


def test_a_streamed_job_resumes_in_the_middle_of_a_window(work):
    write_numbered_files(work)
    job = [
        "data.window=1",
        "train.shuffle=global",
        "train.mode=sync",
        "train.epochs=36",
        "train.batch_size=16",
    ]
    job += ["checkpoint.every_steps=37"]
    work.train(*job, "checkpoint.dir=calm", "train.threads=3")
    run = work.start_training(*job, "train.threads=1")
    run.await_log("epoch 2/")
    os.kill(work.pid_of("trainer 1"), signal.SIGKILL)
    run.succeed()
    assert "resuming after" in run.stderr
    assert work.predict("logs") == work.predict("--checkpoint", "calm", "logs")
    assert [record["epoch"] for record in metrics(work, "epoch")] == list(range(1, 37))


def test_a_job_writes_its_metrics_and_goes_on_if_it_cannot(work):
    write_pair_job(work)
    result = work.train("train.epochs=3")
    assert [record["total_samples"] for record in metrics(work, "epoch")] == [2000, 4000, 6000]
    assert metrics(work, "epoch")[-1]["loss"] == result["train"]["loss"]
    assert metrics(work, "progress")[-1]["rows"] == 40 + 40 + 9
    assert metrics(work, "test")[0]["auc"] == result["test"]["auc"]
    assert "Samples a second" in (work.folder / "model/report.html").read_text()
    run = work.start_training("checkpoint.dir=", "report.dir=job.toml/report")
    run.succeed()
    assert run.stderr.count("cannot keep its metrics") == 1


# The settings, the header, and a line; the part in brackets is the weight.
WEIGHTED = {
    "header": ("", "y,[w,]shop\n", "{y},[{w},]{shop}\n"),
    "columns": ('columns = ["y", "w", "shop"]', "", "{y},[{w},]{shop}\n"),
    "slot": ('format = "slot"', "", "y:{y} [w:{w} ]shop:{shop}\n"),
    "multislot": (
        'format = "multislot"\nslots = [{name = "y", type = "uint64"},'
        ' {name = "w", type = "float"}, {name = "shop", type = "uint64"}]',
        "",
        "1 {y} [1 {w} ]1 {shop}\n",
    ),
}


@pytest.mark.parametrize("form", WEIGHTED)
def test_test_data_without_weights_weighs_one_a_sample(work, form):
    settings, header, line = WEIGHTED[form]

    def write(name, weight):
        rows = [line.format(y=int(i % 3 == 0), w=weight(i), shop=i % 6) for i in range(60)]
        text = header + "".join(rows)
        work.write(name, re.sub(r"\[(.*?)\]", r"\1" if weight(0) else "", text))

    for name in "train", "weighted":
        write(name, lambda i: 1 + 4 * (i % 3 == 0))
    write("ones", lambda _: 1)
    write("bare", lambda _: None)
    work.write("job.toml", f'[data]\ntrain = "train"\nlabel = "y"\nweight = "w"\n{settings}')
    bare = work.train("data.test=bare", **ALONE)["test"]
    assert bare == work.train("data.test=ones", resume=True, **ALONE)["test"]
    assert bare != work.train("data.test=weighted", resume=True, **ALONE)["test"]
    assert work.predict("bare") == work.predict("ones")
    work.start("data", "check", "job.toml", "--set=data.test=bare").succeed()
    work.start("data", "check", "job.toml", "--set=data.train=bare").fail()
