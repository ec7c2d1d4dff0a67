"""`serve --http` beside onnxruntime behind uvicorn, and a server's memory as versions change."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import parashard as ps

HERE = Path(__file__).resolve().parent
PARASHARD = [sys.executable, "-m", "parashard"]
INFER = "/v2/models/model/infer"
DENSE = [f"i{column}" for column in range(13)]
SPARSE = [f"c{column}" for column in range(26)]
JOB = f"""
[data]
train = ["train.csv"]
label = "click"
dense = {DENSE}
validation = 0
[model]
type = "deepfm"
dim = 16
hidden = [64, 32]
"""
CONNECTIONS = 16
ROUNDS = 3
SECONDS = 4
VERSIONS = 100
LARGE_ROWS, LARGE_DIM = 4_000_000, 64


class Figures(NamedTuple):
    rate: float
    p99_ms: float
    requests: float
    failed: float


def draw_columns(rows: int, seed: int) -> dict[str, list[Any]]:
    """Like Criteo's: counts, and hexadecimal ids from Zipf's law."""
    draw = np.random.default_rng(seed)
    columns: dict[str, list[Any]] = {
        name: np.floor(draw.lognormal(2, 1.5, rows)).tolist() for name in DENSE
    }
    for name in SPARSE:
        ranks = draw.zipf(1.2, rows) % 100_000
        columns[name] = [f"{rank * 2654435761 % 2**32:08x}" for rank in ranks.tolist()]
    return columns


def train() -> None:
    columns = draw_columns(200_000, 0)
    columns["click"] = [int(one[-1] in "0123") for one in columns["c0"]]
    with Path("train.csv").open("w") as file:
        for cells in [list(columns), *zip(*columns.values(), strict=True)]:
            print(*cells, sep=",", file=file)
    Path("job.toml").write_text(JOB)
    for command in "train job.toml", "checkpoint export model model.onnx --ids job.toml":
        subprocess.run([*PARASHARD, *command.split()], capture_output=True, check=True)


def write_requests(rows: int) -> Path:
    def body(seed: int) -> str:
        inputs = [
            {
                "name": name,
                "datatype": "FP32" if name in DENSE else "BYTES",
                "shape": [rows],
                "data": data,
            }
            for name, data in draw_columns(rows, seed).items()
        ]
        return json.dumps({"inputs": inputs}, separators=(",", ":"))

    path = Path(f"{rows}.jsonl")
    path.write_text("".join(body(seed) + "\n" for seed in range(1, 201)))
    return path


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return f"127.0.0.1:{holder.getsockname()[1]}"


@contextlib.contextmanager
def running(*command: object, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def serving(*flags: str) -> contextlib.AbstractContextManager["subprocess.Popen[bytes]"]:
    return running(
        *PARASHARD, "serve", *flags, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError):
            if condition():
                return
        time.sleep(0.02)
    sys.exit("a server has not come to answer")


def ask(address: str, requests: Path) -> Any:
    with contextlib.closing(http.client.HTTPConnection(address)) as peer, requests.open() as file:
        peer.request("POST", INFER, file.readline())
        return json.load(peer.getresponse())


def start_load(
    address: str, requests: Path, seconds: int
) -> contextlib.AbstractContextManager["subprocess.Popen[bytes]"]:
    flags = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "--timeout=10", "-s", HERE / "load.lua"]
    return running("wrk", *flags, f"http://{address}{INFER}", requests, stdout=subprocess.PIPE)


def figures_of(load: "subprocess.Popen[bytes]") -> Figures:
    figures = Figures(*map(float, load.communicate()[0].splitlines()[-1].split()))
    if figures.failed:
        sys.exit(f"{figures.failed:.0f} of {figures.requests:.0f} requests have failed")
    return figures


def compare(ours: str, peers: str, rows: int) -> None:
    requests = write_requests(rows)
    wait_until(lambda: ask(ours, requests) and ask(peers, requests))
    own, theirs = (ask(address, requests)["outputs"][0]["data"] for address in (ours, peers))
    np.testing.assert_allclose(own, theirs, atol=1e-5)
    rounds: dict[str, list[Figures]] = {ours: [], peers: []}
    for address in [ours, peers] * ROUNDS:
        with start_load(address, requests, SECONDS) as load:
            rounds[address].append(figures_of(load))
    first, second = (
        Figures(*map(statistics.median, zip(*some, strict=True))) for some in rounds.values()
    )
    print(
        f"{rows} rows: {first.rate:,.0f} requests/s, p99 {first.p99_ms:.1f} ms; the peer "
        f"{second.rate:,.0f}, p99 {second.p99_ms:.1f} ms; ratio {first.rate / second.rate:.2f}",
        flush=True,
    )


def mebibytes(pid: int, field: str) -> float:
    (kibibytes,) = re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) / 1024


def change_versions(address: str, pid: int) -> None:
    requests, sizes = write_requests(200), []
    with start_load(address, requests, 600) as load:
        for version in range(2, 2 + VERSIONS):
            subprocess.run(
                [*PARASHARD, "checkpoint", "rollback", "model", "1"],
                capture_output=True,
                check=True,
            )
            wait_until(lambda: int(ask(address, requests)["model_version"]) == version)  # noqa: B023
            sizes.append(mebibytes(pid, "VmRSS"))
        load.send_signal(signal.SIGINT)
        count = figures_of(load).requests
    fifths = ", ".join(f"{statistics.median(some):.0f}" for some in np.split(np.array(sizes), 5))
    print(
        f"{VERSIONS} versions: none of {count:,.0f} requests failed; "
        f"resident MiB in each fifth: {fifths}",
        flush=True,
    )


def take_in_bases() -> None:
    """Each base changes every row, and a client reads every row of each."""
    batches = np.split(np.arange(LARGE_ROWS), 100)
    address = free_address()
    with (
        ps.local() as trainer,
        serving("--follow", "large", "--listen", address) as follower,
        ps.connect([address]) as reader,
    ):
        table = trainer.sparse_table("items", LARGE_DIM, ps.optim.SGD(0.1))
        for version in 1, 2, 3:
            for keys in batches:
                table.assign(keys, np.full((len(keys), LARGE_DIM), version, np.float32))
            trainer.save("large")

            def is_newest() -> bool:
                with reader.snapshot() as number:
                    return number == version  # noqa: B023

            wait_until(is_newest)
            served = reader.sparse_table("items", LARGE_DIM)
            assert all((served.pull(keys) == version).all() for keys in batches)
        peak, own = (mebibytes(follower.pid, field) for field in ("VmHWM", "RssAnon"))
    weights = LARGE_ROWS * LARGE_DIM * 4 / 2**20
    print(
        f"3 bases of {weights:,.0f} MiB: the follower's peak is {peak / weights:.2f} times that, "
        f"and {own:.0f} MiB are not page cache"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_CONFIG_HOME"] = folder
        train()
        ours, peers = free_address(), free_address()
        flags = ["--port", peers.split(":")[1], "--workers", len(os.sched_getaffinity(0))]
        flags += ["--app-dir", HERE, "--lifespan=off", "--log-level=warning", "--no-access-log"]
        with serving("--follow", "model", "--http", ours) as server:
            with running(sys.executable, "-B", "-m", "uvicorn", "peer:app", *flags):
                for rows in 1, 200:
                    compare(ours, peers, rows)
            change_versions(ours, server.pid)
        take_in_bases()


if __name__ == "__main__":
    main()
