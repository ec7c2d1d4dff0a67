"""Trains a model on PaddlePaddle's async parameter server. Arguments: FOLDER MODEL THREADS.

Its trainer listens on the host's own address, so this must run in a new network namespace.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import clicks
import loopback
from clicks import BATCH, COLUMNS, DIM, SLOTS


def run_job(folder: Path) -> None:
    loopback.bring_up()
    variables = os.environ | {
        "PADDLE_PSERVERS_IP_PORT_LIST": "127.0.0.1:6000",
        "PADDLE_TRAINER_ENDPOINTS": "127.0.0.1:6001",
        "PADDLE_TRAINERS_NUM": "1",
        "PADDLE_TRAINER_ID": "0",
        "POD_IP": "127.0.0.1",
        "PADDLE_PORT": "6000",
        "CPU_NUM": sys.argv[3],
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, str(Path(__file__).resolve()), str(folder), *sys.argv[2:]]
    with (folder / "paddle.log").open("w") as log:
        options: Any = {"cwd": folder, "stderr": log}
        server = subprocess.Popen(
            command, env=variables | {"TRAINING_ROLE": "PSERVER"}, stdout=log, **options
        )
        try:
            trainer = subprocess.run(
                command, env=variables | {"TRAINING_ROLE": "TRAINER"}, timeout=1800, **options
            )
        finally:
            server.kill()
            server.wait()
    if trainer.returncode != 0:
        sys.exit((folder / "paddle.log").read_text()[-4000:])


def deepfm(hidden: list[int]) -> tuple[list[Any], Any]:
    """Returns the inputs, of which the label is the first, and the logits."""
    import paddle
    from paddle import static

    label = static.data("click", [-1, 1], "int64")
    columns = static.data("columns", [-1, COLUMNS], "float32")
    ids = [static.data(f"id{slot}", [-1, 1], "int64") for slot in range(SLOTS)]
    table = paddle.ParamAttr(name="ids")
    rows = [
        static.nn.sparse_embedding(one, [clicks.KEYS, 1 + DIM], param_attr=table) for one in ids
    ]
    weights, vectors = paddle.split(
        paddle.concat(rows, 1).reshape([-1, SLOTS, 1 + DIM]), [1, DIM], 2
    )
    start = paddle.nn.initializer.Uniform(-clicks.FIRST_RANGE, clicks.FIRST_RANGE)
    column_vectors = paddle.create_parameter([COLUMNS, DIM], "float32", default_initializer=start)
    total = vectors.sum(1) + columns @ column_vectors
    squares = vectors.square().sum(1) + columns.square() @ column_vectors.square()
    pairs = (total.square() - squares).sum(1, keepdim=True) * 0.5
    logits = weights.sum(1) + static.nn.fc(columns, 1) + pairs
    if hidden:
        layer = paddle.concat([vectors.reshape([-1, SLOTS * DIM]), columns], 1)
        for outputs in hidden:
            layer = static.nn.fc(layer, outputs, activation="relu")
        logits = logits + static.nn.fc(layer, 1)
    return [label, columns, *ids], logits


def strategy() -> Any:
    from paddle.distributed import fleet

    rule = {
        "name": "SparseAdaGradSGDRule",
        # Paddle multiplies each step by the root of the first accumulator, and the others do not.
        "adagrad.learning_rate": clicks.SPARSE_RATE / clicks.FIRST_ACCUMULATOR**0.5,
        "adagrad.initial_g2sum": clicks.FIRST_ACCUMULATOR,
        "adagrad.initial_range": clicks.FIRST_RANGE,
    }
    chosen = fleet.DistributedStrategy()
    chosen.a_sync = True
    chosen.sparse_table_configs = {
        "ids": {
            f"table_parameters.ids.accessor.{part}_sgd_param.{key}": value
            for part in ("embed", "embedx")
            for key, value in rule.items()
        }
    }
    return chosen


def run_role(folder: Path, model: str, threads: int) -> None:
    import paddle
    from paddle.distributed import fleet

    paddle.enable_static()
    paddle.set_flags({"FLAGS_paddle_num_threads": 1})
    fleet.init()
    inputs, logits = deepfm(clicks.HIDDEN[model])
    loss = paddle.nn.functional.binary_cross_entropy_with_logits(logits, inputs[0].cast("float32"))
    adam = paddle.optimizer.Adam(clicks.DENSE_RATE)
    fleet.distributed_optimizer(adam, strategy()).minimize(loss)
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
        return
    program = paddle.static.default_main_program()
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    dataset = paddle.distributed.InMemoryDataset()
    dataset.init(batch_size=BATCH, thread_num=threads, use_var=inputs)
    dataset.set_filelist(clicks.text_files(folder, "train"))
    dataset.load_into_memory()
    start = time.perf_counter()
    executor.train_from_dataset(program, dataset)
    rate = clicks.SAMPLES["train"] / (time.perf_counter() - start)

    test, scores = clicks.Clicks.read(folder, "test"), []
    forward = program._prune(logits)
    for first in range(0, len(test.labels), BATCH):
        _, columns, ids = (array[first : first + BATCH] for array in test)
        feed = {f"id{slot}": ids[:, [slot]] for slot in range(SLOTS)} | {"columns": columns}
        scores += executor.run(forward, feed, [logits.name])
    clicks.report(rate, test, np.concatenate(scores).ravel())
    fleet.stop_worker()


if __name__ == "__main__":
    if "TRAINING_ROLE" in os.environ:
        run_role(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
    else:
        run_job(Path(sys.argv[1]).resolve())
