"""Runs a function of a test module in processes of its own."""

import contextlib
import signal

import parashard

IMPATIENT = {"PARASHARD_PEER_TIMEOUT": "3"}


def start(work, function, *arguments, **variables):
    module = function.__module__
    code = f"import {module}; {module}.{function.__name__}(*{arguments!r})"
    return work.python("-c", code, **variables)


def start_ranks(work, size, function, *arguments, only=None, **variables):
    """Each gets only the variables that say where it is, as under a scheduler."""
    endpoints = [f"127.0.0.1:{work.reserve_port()}" for _ in range(size + 1)]
    variables |= {
        "PADDLE_MASTER_ENDPOINT": endpoints.pop(),
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        "PADDLE_TRAINERS_NUM": str(size),
    }
    return [
        start(work, function, *arguments, PADDLE_TRAINER_ID=str(rank), **variables)
        for rank in (range(size) if only is None else only)
    ]


def run_ranks(work, size, function, *arguments, **variables):
    runs = start_ranks(work, size, function, *arguments, **variables)
    statuses = [run.wait() for run in runs]
    assert statuses == [0] * len(runs), "\n".join(run.stderr for run in runs)
    return runs


def start_job(work, function, *arguments, servers=2, trainers=2, server=None, **variables):
    """Gives the servers and the trainers, with no variable that says where the trainers are.

    The servers run `server`, or else they are `parashard.connect()` and no more.
    """
    ports = [work.reserve_port() for _ in range(servers)]
    variables |= {
        "PADDLE_PSERVERS_IP_PORT_LIST": ",".join(f"127.0.0.1:{port}" for port in ports),
        "PADDLE_TRAINERS_NUM": str(trainers),
    }
    as_server = variables | {"TRAINING_ROLE": "PSERVER", "POD_IP": "127.0.0.1"}
    as_trainer = variables | {"TRAINING_ROLE": "TRAINER"}
    return (
        [start(work, server or serve, PADDLE_PORT=str(port), **as_server) for port in ports],
        [
            start(work, function, *arguments, PADDLE_TRAINER_ID=str(rank), **as_trainer)
            for rank in range(trainers)
        ],
    )


def absent_cluster(work):
    """The variables of trainer 0, in a job whose other trainer and two servers never come."""
    return {
        "TRAINING_ROLE": "TRAINER",
        "PADDLE_TRAINER_ID": "0",
        "PADDLE_TRAINERS_NUM": "2",
        "PADDLE_PSERVERS_IP_PORT_LIST": ",".join(f"127.0.0.1:{work.reserve_port()}" for _ in "ab"),
        "TEST_MODE": "1",
    }


def serve():
    parashard.connect()
    raise AssertionError("a server went on with the trainers' script")


def run_job(work, function, *arguments, **options):
    servers, trainers = start_job(work, function, *arguments, **options)
    statuses = [run.wait() for run in trainers + servers]
    assert not any(statuses), "\n".join(run.stderr for run in trainers + servers)
    return trainers


@contextlib.contextmanager
def fails(kind, *pieces):
    """Expects a parashard.Error that is also a `kind`, and whose message has all `pieces`."""
    try:
        yield
    except kind as error:
        message = str(error) if isinstance(error, parashard.Error) else None
    else:
        message = None
    assert message is not None, f"no parashard.Error that is a {kind.__name__} was raised"
    assert all(piece in message for piece in pieces), message


def strike_self(blow):
    # After os.kill, this thread could run on until another has taken the signal.
    signal.raise_signal(signal.Signals[blow])


def press_ctrl_c(run):
    """Sends Ctrl-C once the process has said "blocking" and its main thread is asleep."""
    run.await_output("blocking")
    run.await_sleep()
    run.process.send_signal(signal.SIGINT)


def interrupt(run):
    press_ctrl_c(run)
    assert "KeyboardInterrupt" in run.fail(-signal.SIGINT)
