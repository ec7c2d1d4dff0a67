"""Replicas on the servers that Python starts."""

import numpy as np

import parashard as ps
from counters import open_table
from harness import wait_until
from watching import status

KEYS = np.arange(1000)
FLEET_JOB = """
import pathlib, time
import numpy as np
import parashard as ps
from parashard.distributed import fleet

fleet.init()
if fleet.is_server():
    fleet.init_server("model", replicas=2)
    fleet.run_server()
else:
    fleet.init_worker()
    table, keys, pushes = ps.connect().table("counts"), np.arange(1000), 0
    while not pathlib.Path("stop").exists():
        table.push(keys, -np.ones((1000, 1)))
        pushes += 1
        print("pushed")
        time.sleep(0.01)
    print("exact" if (table.pull(keys) == 1 + pushes).all() else "wrong")
    fleet.stop_worker()
"""


def test_local_servers_keep_replicas_in_their_folders(work, connect):
    for total in (1, 2):
        with ps.local(servers=2, replicas=2, dir="state") as client:
            table = open_table(client, 1)
            table.push(KEYS, -np.ones((1000, 1)))
            assert (table.pull(KEYS) == total).all()
            assert len(table) == 1000
            reports = status(work, *client.endpoints)
            assert [one["primaries"] + one["backups"] for one in reports] == [16, 16]


def test_a_fleet_server_is_replaced_by_one_that_loads_the_first_checkpoint_again(work, connect):
    with ps.local() as client:
        open_table(client, 1).push(KEYS, -np.ones((1000, 1)))
        client.save("model")
    work.write("job.py", FLEET_JOB)
    ports = [str(work.reserve_port()) for _ in range(2)]
    endpoints = [f"127.0.0.1:{port}" for port in ports]
    job = {"PADDLE_PSERVERS_IP_PORT_LIST": ",".join(endpoints), "PADDLE_TRAINERS_NUM": "1"}

    def start_server(port):
        role = {"TRAINING_ROLE": "PSERVER", "POD_IP": "127.0.0.1", "PADDLE_PORT": port}
        return work.python("job.py", **job, **role)

    first, second = map(start_server, ports)
    trainer = work.python("job.py", **job, TRAINING_ROLE="TRAINER", PADDLE_TRAINER_ID="0")
    trainer.await_output("pushed")
    first.await_log("every partition has all its replicas again")
    second.process.kill()
    second.wait()
    second = start_server(ports[1])
    wait_until(lambda: first.stderr.count("all its replicas again") == 2 or second.process.poll())
    work.write("stop", "")
    assert trainer.succeed().endswith("exact\n")
    first.succeed()
    second.succeed()
