"""Three days of a recommender's life, in a few seconds.

    python examples/daily_loop.py [FOLDER]

Click logs arrive four times a day, and new items keep replacing old ones. One job trains on each
partition and publishes a version, which two followers take in. An HTTP server scores from their
rows, and `curl` asks it after each day. One partition loses its clicks on the way, and the job
refuses it.
"""

import contextlib
import json
import math
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

DAYS = ["20260301", "20260302", "20260303"]
PASSES = 4
BROKEN = 9  # The moment of the partition that loses its clicks.
# A version comes of each partition that is learnt, and of each day's end.
LAST_VERSIONS = [5, 10, 14]

REQUEST = {
    "inputs": [
        {"name": "user", "datatype": "BYTES", "shape": [1], "data": ["u7"]},
        {"name": "item", "datatype": "BYTES", "shape": [1], "data": ["i399"]},
        {"name": "price", "datatype": "FP32", "shape": [1], "data": [9.99]},
    ]
}

JOB = f"""
[data]
train = ["logs/{{day}}/{{pass}}/part-*.csv"]
label = "click"
dense = ["price"]
group = "user"            # for the grouped AUC

[online]
first_day = {DAYS[0]}
last_day = {DAYS[-1]}      # without it, the job never ends
passes = {PASSES}
done_file = "logs/{{day}}/{{pass}}/_SUCCESS"
min_auc = 0.6             # a version that scores less on held-out samples is not published
shrink = {{max_unseen_days = 0}}

[train]
mode = "sync"
shuffle = "global"
batch_size = 64
"""


def appeal(name: str) -> float:
    return random.Random(name).gauss(0, 1)


def click_log(moment: int, part: int, rows: int = 3000) -> str:
    """With each `moment`, 50 of the 400 items make way for new ones."""
    draw = random.Random(f"{moment} {part}")
    users = {f"u{number}": appeal(f"u{number}") for number in range(300)}
    items = {f"i{number}": appeal(f"i{number}") for number in range(50 * moment, 50 * moment + 400)}
    lines = ["click,user,item,price"]
    for user, item in zip(
        draw.choices([*users], k=rows), draw.choices([*items], k=rows), strict=True
    ):
        log_price = draw.gauss(0, 1)
        chance = 1 / (1 + math.exp(1 - users[user] - items[item] + 0.5 * log_price))
        lines.append(f"{draw.random() < chance:d},{user},{item},{20 * math.exp(log_price):.2f}")
    return "\n".join(lines) + "\n"


def deliver(folder: Path, moment: int, is_broken: bool = False) -> None:
    """Writes a partition as a pipeline would: the done-file comes last."""
    partition = folder / "logs" / DAYS[moment // PASSES] / str(moment % PASSES)
    partition.mkdir(parents=True)
    for part in range(2):
        log = click_log(moment, part)
        (partition / f"part-{part}.csv").write_text(
            log.replace("\n1,", "\n0,") if is_broken else log
        )
    (partition / "_SUCCESS").touch()


@contextlib.contextmanager
def running(folder: Path, command: str) -> Iterator["subprocess.Popen[str]"]:
    arguments = [sys.executable, "-m", "parashard", *command.split()]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def print_score(address: str, job: "subprocess.Popen[str]", version: int) -> None:
    """Asks as any program would, until that version answers."""
    url = f"http://{address}/v2/models/model/infer"
    curl = ["curl", "--silent", "--noproxy", "*", url, "--data", json.dumps(REQUEST)]
    while not job.poll():
        reply = json.loads(subprocess.check_output(curl))
        if int(reply.get("model_version", 0)) >= version:
            score = reply["outputs"][0]["data"][0]
            print(f"curl: version {reply['model_version']} gives u7 a {score:.1%} chance on i399")
            return
        time.sleep(0.1)


def main(folder: Path) -> None:
    if folder.exists():
        sys.exit(f"{folder} exists already. Remove it, or name another folder.")
    folder.mkdir()
    (folder / "job.toml").write_text(JOB)
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(running(folder, "train job.toml --server_num 2 --trainer_num 2"))

        def serve(flags: str) -> str:
            """Returns the address that it prints."""
            output = stack.enter_context(running(folder, f"serve {flags}")).stdout
            assert output is not None
            return output.readline().split()[-1]

        followers = [
            serve(f"--listen 127.0.0.1:0 --follow model --shard {shard}/2") for shard in range(2)
        ]
        address = serve(f"--http 127.0.0.1:0 --followers {','.join(followers)}")

        for moment in range(len(DAYS) * PASSES):
            deliver(folder, moment, is_broken=moment == BROKEN)
            if moment % PASSES == PASSES - 1:
                print_score(address, job, LAST_VERSIONS[moment // PASSES])
        print(job.communicate()[0], end="")
        sys.exit(job.returncode)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "daily-loop"))
