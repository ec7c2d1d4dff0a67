"""What a job learns."""

import gzip
import math
import random

import pytest

from click_data import HEADER, JOB, auc, log_loss, pair_rows, write_pair_job

MODES = ["sync", "async", "geo"]


def write_a9a_job(work, real_data):
    work.write(
        "job.toml",
        f"""
        data.train = ["{real_data}/a9a.train.libsvm"]
        data.test = ["{real_data}/a9a.test.libsvm"]
        data.format = "libsvm"
        model.type = "lr"
        """,
    )


def test_async_and_geo_are_as_good_as_sync_on_a9a_over_five_seeds(work, real_data):
    write_a9a_job(work, real_data)
    for seed in range(5):
        settings = [f"train.seed={seed}", "train.epochs=5", 'checkpoint.dir=""']
        aucs = [work.train(f"train.mode={mode}", *settings)["test"]["auc"] for mode in MODES]
        assert aucs == pytest.approx([aucs[0]] * 3, abs=0.002)


@pytest.mark.parametrize("mode", MODES)
def test_lr_on_a9a(work, real_data, mode):
    write_a9a_job(work, real_data)
    result = work.train(f"train.mode={mode}", "train.epochs=10")
    assert result["train"]["samples"] == 10 * 32561
    assert result["test"]["samples"] == 16281
    assert result["test"]["auc"] >= 0.900
    assert result["test"]["logloss"] <= 0.327


@pytest.mark.parametrize("mode", MODES)
def test_deepfm_on_criteo(work, real_data, mode):
    work.write(
        "job.toml",
        f"""
        data.train = ["{real_data}/criteo.train.tsv"]
        data.test = ["{real_data}/criteo.test.tsv"]
        data.format = "criteo"
        """,
    )
    assert work.train(f"train.mode={mode}", "train.batch_size=64")["test"]["auc"] >= 0.72


@pytest.mark.parametrize("mode", MODES)
def test_models_of_pairs_beat_lr_where_the_signal_is_in_pairs(work, mode):
    write_pair_job(work, train_rows=20000)
    settings = [f"train.mode={mode}", "train.epochs=4", 'checkpoint.dir=""']
    aucs = {
        model: work.train(f"model.type={model}", *settings)["test"]["auc"]
        for model in ["lr", "fm", "wide_deep", "deepfm"]
    }
    assert aucs.pop("lr") < 0.56
    assert min(aucs.values()) > 0.85, aucs


@pytest.mark.parametrize("rule", ["sgd", "rowwise_adagrad", "adam", "ftrl"])
def test_each_sparse_optimizer_learns_at_its_defaults(work, rule):
    draw = random.Random(0)
    ids = [draw.randrange(20) for _ in range(10000)]
    for name in ["train.txt", "test.txt"]:
        work.write(name, "".join(f"{i % 2} {i}:1\n" for i in ids))
    work.write("job.toml", 'data = {train = "train.txt", test = "test.txt", format = "libsvm"}')
    assert work.train(f"optimizer.sparse.type={rule}", "model.type=lr")["test"]["auc"] == 1


def sync_scores(work, name, *settings, **cluster):
    work.train("train.mode=sync", "train.epochs=2", f"checkpoint.dir={name}", *settings, **cluster)
    return work.predict("--checkpoint", name, "test.csv")


def test_sync_trainers_equal_one_trainer_on_the_combined_batches(work):
    write_pair_job(work, train_rows=1001)
    alone = sync_scores(work, "one", "train.shuffle=none", "train.batch_size=96", trainers=1)
    three = sync_scores(work, "three", "train.shuffle=none", "train.batch_size=32", trainers=3)
    other = sync_scores(work, "other", "train.shuffle=none", "train.batch_size=32", trainers=1)
    assert three == pytest.approx(alone, abs=1e-5)
    assert other != pytest.approx(alone, abs=1e-3)


def test_sync_gives_the_same_scores_on_1_or_3_servers(work):
    write_pair_job(work)
    one = sync_scores(work, "one", "train.threads=1", servers=1, trainers=3)
    assert sync_scores(work, "three", "train.threads=3", servers=3, trainers=3) == one
    assert sync_scores(work, "seed", "train.seed=1", servers=1, trainers=3) != one


@pytest.mark.parametrize(
    "setting", ["train.mode=sync", "train.mode=async", "train.mode=geo", "train.max_staleness=1"]
)
def test_trainers_with_0_1_and_100_batches_finish(work, setting):
    write_pair_job(work)
    work.write("parts/long.csv", HEADER + "".join(pair_rows(1000, 2)))
    work.write("parts/short.csv", HEADER + "".join(pair_rows(7, 3)))
    # With a pipe command, files are not shared, so the third trainer gets none.
    uneven = ["data.train=parts", "data.pipe_command=cat -", "train.batch_size=10"]
    result = work.train(setting, *uneven, "train.epochs=2", trainers=3)
    assert result["train"]["samples"] == 2 * 1007
    assert result["test"]["samples"] == 1000


@pytest.mark.parametrize("mode", MODES)
def test_one_file_and_four_trainers_use_each_sample_once_an_epoch(work, mode):
    # Each sample has an id of its own, which plain SGD at a tiny rate moves by as much at each use.
    labels = [1000 if i % 2 else -1000 for i in range(1003)]
    work.write("train.txt", "".join(f"{label} {i}:1\n" for i, label in enumerate(labels)))
    work.write(
        "job.toml",
        """
        data = {train = "train.txt", format = "libsvm"}
        model = {type = "lr", loss = "squared"}
        optimizer.sparse = {type = "sgd", lr = 5e-4}
        optimizer.dense = {type = "sgd", lr = 0}
        train = {epochs = 3, batch_size = 16}
        """,
    )
    work.train(f"train.mode={mode}", trainers=4)
    share = 1 / 4 if mode == "geo" else 1
    mean = sum(labels) / len(labels)
    expected = [mean + 3 * share * (label - mean) / 1000 for label in labels]
    assert work.predict("train.txt") == pytest.approx(expected, abs=0.01)


def test_predictions_give_the_metrics_that_training_reported(work):
    write_pair_job(work, train_rows=10000)
    result = work.train("train.epochs=3", trainers=3)
    rows = pair_rows(1000, 1)
    labels = [row.startswith("1") for row in rows]
    scores = work.predict("test.csv")
    assert result["test"]["auc"] == pytest.approx(auc(scores, labels), abs=1e-4)
    assert result["test"]["logloss"] == pytest.approx(log_loss(scores, labels), abs=1e-6)
    assert result["checkpoint"] == str(work.folder / "model")

    unlabelled = "".join(line.split(",", 1)[1] for line in [HEADER, *reversed(rows)])
    (work.folder / "new.gz").write_bytes(gzip.compress(unlabelled.encode()))
    assert work.predict("new.gz", "test.csv") == pytest.approx(scores[::-1] + scores, abs=1e-6)


def test_an_unseen_id_scores_as_no_id(work):
    write_pair_job(work)
    work.train()
    work.write("new.csv", "user,item,price\nstranger,i1,3\n,i1,3\nu1,i1,3\n")
    stranger, nobody, known = work.predict("new.csv")
    assert stranger == nobody != known


def test_sample_weights_count_in_training_and_in_metrics(work):
    for name in ["train.csv", "test.csv"]:
        work.write(name, "click,w,site\n" + "1,3,a\n0,1,a\n" * 2000)
    work.write("job.toml", JOB.replace('dense = ["price"]', 'weight = "w"'))
    result = work.train("model.type=lr", "train.epochs=30")
    assert work.predict("train.csv")[0] == pytest.approx(0.75, abs=0.02)
    entropy = -0.75 * math.log(0.75) - 0.25 * math.log(0.25)
    assert result["test"]["logloss"] == pytest.approx(entropy, abs=2e-3)


def test_regression_on_multislot_from_a_pipe_command(work):
    for name in ["logs/raw", "logs/held-out"]:
        work.write(name, "".join(f"{i % 5} {i % 5 / 2}\n" for i in range(4000)))
    work.write("logs/convert.awk", '{print "1", $2, "2", $1, "100"}')
    work.write(
        "logs/job.toml",
        """
        [data]
        train = ["raw"]
        test = ["held-out"]
        format = "multislot"
        pipe_command = "awk -f convert.awk"
        label = "rating"
        slots = [{name = "rating", type = "float"}, {name = "ids", type = "uint64"}]
        [model]
        loss = "squared"
        [train]
        epochs = 20
        """,
    )
    assert "RMSE 0.0" in work.start("train", "logs/job.toml").succeed()
    scores = work.start("predict", "logs/job.toml", "logs/raw").succeed().split()
    assert [float(s) for s in scores[:5]] == pytest.approx([0, 0.5, 1, 1.5, 2], abs=0.15)


@pytest.mark.parametrize(("label", "kind"), [("0", "negative"), ("1", "positive")])
def test_data_of_one_label_is_refused(work, label, kind):
    write_pair_job(work)
    work.write("train.csv", HEADER + "".join(label + row[1:] for row in pair_rows(200, 0)))
    assert f"all 200 samples are {kind}" in work.start_training().fail()
    check = work.start("data", "check", "job.toml")
    assert f"all 200 samples are {kind}" in check.fail() + check.stdout
