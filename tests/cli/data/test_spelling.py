"""Training and scoring read a value alike, whichever program wrote it."""

import json
import shutil

import numpy as np
import pytest

import parashard as ps
from harness import ROOT

ALONE = {"servers": 1, "trainers": 1}
PRICE_JOB = """
data = {train = "logs/*", label = "click", dense = ["price"]}
model.type = "lr"
train = {mode = "sync", epochs = 10}
"""
ID_JOB = """
data = {train = "train.csv", label = "click"}
model.type = "lr"
train = {mode = "sync", epochs = 10, batch_size = 16}
"""
ONLINE = [
    "data.train=day-{day}.csv",
    "online.done_file=day-{day}.csv",
    "online.first_day=20260301",
    "online.last_day=20260302",
]


def german(price):
    return f"{price:,.2f}".translate(str.maketrans(",.", ".,")).removesuffix(",00")


def write_prices(work, name, prices, spell=german, delimiter="\t"):
    """A price over 2,000 gets a click."""
    rows = "".join(f"{price > 2000:d}{delimiter}{spell(price)}\n" for price in prices)
    work.write(name, f"click{delimiter}price\n{rows}")


# Spelt in German, the fractions show the decimal comma, and the wholes are all like 1.500.
FRACTIONS = [1000.25 + 10 * step for step in range(200)]
WHOLES = [1001 + 10 * step for step in range(200)]


def check(work, *settings):
    return work.start("data", "check", "job.toml", "--json", *[f"--set={one}" for one in settings])


def scores_of_prices(work, *prices, model="model"):
    return ps.Predictor(work.folder / model).predict([{"price": one} for one in prices]).tolist()


@pytest.mark.parametrize(("delimiter", "window"), [("\t", []), (";", ["data.window=1"])])
def test_all_trainers_and_the_test_data_take_the_mark_that_one_file_shows(work, delimiter, window):
    results = []
    for name, spell in [("plain", str), ("german", german)]:
        for file, prices in [("a", WHOLES), ("b", FRACTIONS), ("test", WHOLES)]:
            write_prices(work, f"{name}/{file}", prices, spell, delimiter)
        work.write("job.toml", PRICE_JOB)
        settings = [
            f"data.train={name}/?",
            f"data.test={name}/test",
            f"checkpoint.dir={name}-model",
        ]
        report = json.loads(check(work, *settings).succeed())
        assert [report[part]["dense"][0]["min"] for part in ["train", "test"]] == [1000.25, 1001]
        # Each step has all samples, however the files are dealt.
        results.append(work.train(*settings, *window, "train.batch_size=400", "train.epochs=100"))
    assert results[1]["test"]["auc"] == 1
    assert results[1]["test"]["logloss"] == pytest.approx(results[0]["test"]["logloss"], abs=1e-3)


def test_the_stored_mark_serves_all_later_uses(work):
    write_prices(work, "logs/a", FRACTIONS)
    write_prices(work, "wholes", [1500, 2500])
    work.write("job.toml", PRICE_JOB)
    work.train(**ALONE)
    expected = scores_of_prices(work, 1500, 2500)
    assert expected[0] < expected[1]
    assert work.predict("wholes") == pytest.approx(expected, abs=1e-7)
    assert scores_of_prices(work, "1.500", "2500.0") == expected
    assert scores_of_prices(work, 1.501) == scores_of_prices(work, "1,501") != expected[:1]

    later = ["data.train=wholes", "checkpoint.init_from=model", "checkpoint.dir=later"]
    assert json.loads(check(work, *later).succeed())["train"]["dense"][0]["min"] == 1500
    work.train(*later, **ALONE)
    work.train(*later, "train.epochs=11", resume=True, **ALONE)
    # Training on 1.5 would have widened the range that scoring clips to.
    least, tiny = scores_of_prices(work, FRACTIONS[0], 1.5, model="later")
    assert tiny == pytest.approx(least, abs=1e-6)

    work.write("english", "price\n1500.25\n1.500\n")
    assert "english:3" in work.start("predict", "job.toml", "english").fail()
    assert work.predict("--set=data.decimal=.", "english") == pytest.approx(
        scores_of_prices(work, 1500.25, 1.5), abs=1e-7
    )


def test_a_later_partition_has_the_mark_of_the_first(work):
    write_prices(work, "day-20260301.csv", FRACTIONS)
    write_prices(work, "day-20260302.csv", WHOLES)
    work.write("job.toml", PRICE_JOB.replace(", epochs = 10", ""))
    work.train(*ONLINE, "data.pipe_command=cat | cat")
    least, tiny, most = scores_of_prices(work, FRACTIONS[0], 1.5, 2500)
    assert tiny == pytest.approx(least, abs=1e-6) != most


def test_files_that_are_read_once_are_refused_if_their_marks_conflict(work):
    write_prices(work, "logs/a", FRACTIONS)
    write_prices(work, "logs/b", WHOLES)
    work.write("job.toml", PRICE_JOB)
    piped = "data.pipe_command=echo >> runs; cat"
    for run in [work.start_training(piped), check(work, piped)]:
        assert 'logs/b: column "price": "1.001" would be read with a decimal point' in run.fail()
    (work.folder / "runs").unlink()
    work.train(piped, "data.decimal=,")
    assert (work.folder / "runs").read_text() == "\n\n"
    assert scores_of_prices(work, "1.500") == scores_of_prices(work, 1500)


def test_a_mark_that_shows_only_late_in_a_file_is_not_missed(work):
    write_prices(work, "logs/a", [7] * 1000 + [1500, 12.5])
    work.write("job.toml", PRICE_JOB)
    assert "Set data.decimal" in work.start_training().fail()


def test_a_model_that_knows_only_whole_numbers_does_not_guess_a_mark(work):
    write_prices(work, "logs/a", WHOLES, str)
    write_prices(work, "new", [1500])
    write_prices(work, "plain", [1500, 12.5])
    work.write("job.toml", PRICE_JOB)
    for run in [work.start_training("data.test=new"), check(work, "data.test=new")]:
        assert "only on whole numbers" in run.fail()
    work.train(**ALONE)
    assert "only on whole numbers" in work.start("predict", "job.toml", "new").fail()
    with pytest.raises(ValueError, match="only on whole numbers"):
        scores_of_prices(work, "1.500")
    assert work.predict("plain") == pytest.approx(scores_of_prices(work, 1500, 12.5), abs=1e-7)


def test_python_values_files_and_hash_agree_on_ids(work):
    work.write("train.csv", "click,id\n" + "1,true\n1,1.2345678E7\n1,13\n0,\\N\n0,other\n" * 40)
    work.write("new.csv", 'id\nTRUE\n12345678\n13.0\nNULL\n"[13, None]"\nunseen\n')
    work.write("job.toml", ID_JOB)
    work.train()
    scores = work.predict("new.csv")
    assert min(scores[:3]) > scores[3] == scores[5]
    values = [True, np.float32(12345678), 13.0, None, [13], "unseen"]
    model = work.folder / "model"
    assert ps.Predictor(model).predict([{"id": one} for one in values]) == pytest.approx(scores)

    keys = ps.hash([True, "1.2345678E7", 13.0, None, b"\\N"], "ID", model=model)
    assert keys.tolist() == ps.hash(["true", 12345678, 13, "", ""], "id").tolist()
    assert work.row("model", keys[1], "embeddings")["shows"] == 400
    found = work.checkpoint("get", "model", "True", "--namespace", "id").succeed()
    assert json.loads(found)["key"] == keys[0]
    assert len(set(ps.hash(["true", "True", "NULL", "", "1.0E7", "10000000"]).tolist())) == 6
    with pytest.raises(ValueError, match='namespaces "id"'):
        ps.hash(["a"], model=model)


def test_hash_gives_a_libsvm_models_numbers(work):
    work.write("train.csv", "1 7:1\n0 9:1\n")
    work.write("job.toml", 'data = {train = "train.csv", format = "libsvm"}')
    work.train(**ALONE)
    assert ps.hash(["7", 9.0], model=work.folder / "model").tolist() == [7, 9]


def test_a_model_begun_in_format_1_keeps_its_keys_as_it_trains_on(work):
    shutil.copytree(ROOT / "tests/stored/format-1/job", work.folder, dirs_exist_ok=True)
    work.train("train.epochs=11", resume=True)
    users = [b"True", b"true", b"NULL", b"1.0E7", b"10000000", b"['a']", b"Z\xfcrich"]
    rows = b"".join(b"1,%s,7,,1,1\n" % user for user in users)
    (work.folder / "new.csv").write_bytes(b"click,user,item,seen,price,age\n" + rows)
    later = ["data.train=new.csv", "checkpoint.init_from=model", "checkpoint.dir=later"]
    assert json.loads(check(work, *later).succeed())["train"]["sparse"][2]["distinct_ids"] == 7
    work.train(*later)
    keys = ps.hash(users, "user", model=work.folder / "later")
    assert keys.tolist() == ps.hash(users, "user").tolist()
    assert [work.row("later", key, "embeddings")["shows"] for key in keys] == [10] * 7
    assert len(set(work.predict("--checkpoint", "later", "new.csv"))) == 7


def test_a_stored_model_with_rule_2_scores_as_it_did(work):
    shutil.copytree(ROOT / "tests/stored/format-2/spelling", work.folder, dirs_exist_ok=True)
    expected = [float(line) for line in (work.folder / "scores.txt").read_text().split()]
    assert work.predict("rows.csv") == pytest.approx(expected, abs=1e-6)
    assert work.predict("train.csv") == pytest.approx(expected, abs=1e-6)


def test_a_file_in_another_encoding_trains_the_ids_of_its_text(work):
    text = "click,city\n" + "1,Köln\n0,Zürich\n" * 50
    (work.folder / "train.csv").write_bytes(text.encode("cp1252"))
    work.write("job.toml", ID_JOB)
    error = work.start_training().fail()
    assert "train.csv: line 2: the byte 0xf6 is not valid UTF-8. Set data.encoding" in error
    work.train("data.encoding=windows-1252")
    rows = [{"city": "Köln"}, {"city": "Zürich"}]
    assert ps.Predictor(work.folder / "model").predict(rows).round().tolist() == [1, 0]


def test_the_rows_after_a_stray_quote_are_not_lost_unseen(work):
    work.write("job.toml", ID_JOB)
    work.write("train.csv", 'click,id\n1,a\n1,"b\n' + "0,c\n" * 50)
    assert "52 lines" in work.start_training("data.max_bad_rows=5").fail()
    work.write("train.csv", 'click,id\n1,a\n1,"b\n0,c\n1,24"\n')
    (note,) = json.loads(check(work).succeed())["notes"]
    assert "1 row with a quoted cell that spans lines" in note


@pytest.mark.parametrize("names", [["1", "2", "3"], ["user", "item", "shop"]])
def test_slots_after_their_ids_are_refused_with_a_command_that_swaps_them(work, names):
    ids = np.random.default_rng(0).integers(100, 10**6, size=(50, 3))
    for file, word in [("right", "{0}:{1}"), ("swapped", "{1}:{0}")]:
        lines = [" ".join(map(word.format, names, row)) for row in ids]
        work.write(file, "".join(f"y:{i % 2} {line}\n" for i, line in enumerate(lines)))
    work.write("job.toml", 'data = {train = "right", format = "slot", label = "y"}')
    error = work.start_training("data.train=swapped").fail()
    assert "swapped: line 1" in error
    work.train(**ALONE)
    assert "ID:SLOT order" in work.start("predict", "job.toml", "swapped").fail()
    command = error.split("data.pipe_command = ")[1].split(". If they")[0]
    assert work.predict(f"--set=data.pipe_command={command}", "swapped") == work.predict("right")


def test_numbered_slots_with_small_values_are_in_the_right_order(work):
    draw = np.random.default_rng(0)
    lines = [
        " ".join(f"{slot}:{draw.integers(codes)}" for slot in sorted(draw.choice(300, 12)))
        for codes in (1, 4)
        for _ in range(100)
    ]
    work.write("logs/flags", "".join(f"y:1 {line}\n" for line in lines[:100]))
    work.write("logs/codes", "".join(f"y:0 {line}\n" for line in lines[100:]))
    work.write("job.toml", 'data = {train = "logs", format = "slot", label = "y"}')
    assert json.loads(check(work).succeed())["train"]["rows"] == 200


@pytest.mark.parametrize(
    ("layout", "cell"),
    [
        ('columns = ["y", "shop", "w"]', "{},"),
        ('format = "multislot"\nslots = [{name = "y"}, {name = "shop"}, {name = "w"}]', "1 {} "),
    ],
)
def test_predict_tells_a_file_without_weights_from_one_without_labels(work, layout, cell):
    def write(name, columns, shops=range(2, 8)):
        rows = [{"y": shop % 2, "shop": shop, "w": 1} for shop in shops] * 5
        lines = ["".join(cell.format(row[column]) for column in columns)[:-1] for row in rows]
        work.write(name, "\n".join(lines))
        return name

    write("train", ["y", "shop", "w"])
    work.write("job.toml", f'[data]\ntrain = "train"\nlabel = "y"\nweight = "w"\n{layout}')
    work.train(**ALONE)
    expected = work.predict("train")
    assert len(set(expected)) == 6
    for columns in [["shop", "w"], ["shop"]]:
        assert work.predict(write("new", columns)) == expected
    # The labels could be shops, and the shops weights.
    run = work.start("predict", "job.toml", write("new", ["y", "shop"]))
    assert 'lacks either the label "y" or the weight "w"' in run.fail()


def test_predict_reads_a_file_with_no_header_and_no_weights(work):
    work.write("train.csv", "1,a,2\n0,b,1\n")
    work.write("new.csv", "1,a\n0,b\n")
    work.write(
        "job.toml", ID_JOB.replace("}", ', weight = "w", columns = ["click", "id", "w"]}', 1)
    )
    work.train(**ALONE)
    first, second = work.predict("train.csv")
    assert work.predict("new.csv") == [first, second] != [second, first]
