"""A cluster whose processes are started one by one."""

from click_data import write_pair_job

MEMBERS = ["server 0", "server 1", "trainer 0", "trainer 1"]
ENDLESS = "train.epochs=1000000"
IMPATIENT = {"PARASHARD_PEER_TIMEOUT": "3"}


class Shells:
    """Starts members of one job by environment variables alone."""

    def __init__(self, work, ports=None, **variables):
        write_pair_job(work)
        self.work = work
        self.ports = ports or [work.reserve_port(), work.reserve_port()]
        self.variables = variables | {
            "PADDLE_PSERVERS_IP_PORT_LIST": ",".join(f"127.0.0.1:{port}" for port in self.ports),
            "PADDLE_TRAINERS_NUM": "2",
        }

    def start(self, member, *settings, resume=False, **variables):
        kind, rank = member.split()
        if kind == "server":
            port = str(self.ports[int(rank)])
            role = {"TRAINING_ROLE": "PSERVER", "POD_IP": "127.0.0.1", "PADDLE_PORT": port}
        else:
            role = {"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": rank}
        flags = ["--json", *(f"--set={setting}" for setting in settings)]
        flags += ["--resume"] if resume else []
        return self.work.start("train", "job.toml", *flags, **self.variables | role | variables)
