"""The report's calibration and settings, runs side by side, and TensorBoard's events."""

import struct

import pytest

from click_data import write_pair_job
from online_jobs import metrics

JOB = ["train.epochs=3", "data.validation=0.2"]


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def read_events(work):
    """The bodies of the TFRecords."""
    (path,) = (work.folder / "model").glob("events.out.tfevents.*")
    data, pieces, size = path.read_bytes(), [], 8
    while data:
        piece, (masked,) = data[:size], struct.unpack_from("<I", data, size)
        crc = crc32c(piece)
        assert masked == ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32
        data = data[size + 4 :]
        size = 8 if len(pieces) % 2 else struct.unpack("<Q", piece)[0]
        pieces.append(piece)
    return pieces[1::2]


def test_the_events_hold_each_validation_once_after_a_resume(work):
    write_pair_job(work)
    work.train(*JOB)
    work.train(*JOB, "train.epochs=5", resume=True)
    version, *events = read_events(work)
    assert b"brain.Event:2" in version
    tag = b"auc/validation\x15"
    values = [struct.unpack_from("<f", one.partition(tag)[2])[0] for one in events if tag in one]
    assert values == pytest.approx([line["auc"] for line in metrics(work, "validation")])
    assert len(values) == 5


def test_the_report_shows_calibration_and_settings_but_no_command(work):
    write_pair_job(work)
    work.train("model.dim=5", "train.epochs=8", "data.pipe_command=cat - # hunter2")
    page = (work.folder / "model/report.html").read_text()
    assert "Calibration by score, on the test data" in page
    assert "<th>model.dim</th><td>5</td>" in page
    assert "hunter2" not in page + (work.folder / "model/job.json").read_text()
    (test,) = metrics(work, "test")
    for name in "predicted", "observed":
        assert [test[f"{name}_1"], test[f"{name}_10"]] == pytest.approx([0.1, 0.9], abs=0.12)


def test_runs_are_compared_by_results_and_by_the_settings_that_differ(work):
    write_pair_job(work)
    first = work.train(*JOB, "model.dim=4")
    work.train(*JOB, "model.type=lr", "checkpoint.dir=<b>")
    page = work.start("report", "model", "<b>").succeed()
    assert "<th>model</th><th>&lt;b&gt;</th>" in page
    assert f"<th>test auc</th><td>{first['test']['auc']:.4g}</td>" in page
    assert "<th>model.dim</th><td>4</td><td></td>" in page
    assert "train.epochs" not in page
    assert "Validation AUC" in page
    assert "gone/metrics.jsonl" in work.start("report", "model", "gone").fail()
