"""A service that applies a function to a tensor, asked in each of the four ways.

    echo 127.0.0.1 30050 > ip_config.txt
    python examples/service.py server ip_config.txt --id 0 &
    python examples/service.py server ip_config.txt --id 1 &
    python examples/service.py client ip_config.txt

Servers started with --keep-alive serve client after client, until `service.py stop ip_config.txt`.
"""

import argparse
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from parashard import distributed as dist

SERVERS_PER_MACHINE = 2

Tensor = NDArray[np.int64]


class Transformed(dist.Response):
    def __init__(self, text: str, number: int, tensor: Tensor) -> None:
        self.text, self.number, self.tensor = text, number, tensor

    def __getstate__(self) -> tuple[str, int, Tensor]:
        return self.text, self.number, self.tensor

    def __setstate__(self, state: tuple[str, int, Tensor]) -> None:
        self.text, self.number, self.tensor = state


class Transform(dist.Request):
    """Without __getstate__ and __setstate__, all its attributes are sent."""

    def __init__(
        self, text: str, number: int, tensor: Tensor, function: Callable[[Tensor], Tensor]
    ) -> None:
        self.text, self.number, self.tensor, self.function = text, number, tensor, function

    def process_request(self, server_state: dist.ServerState) -> Transformed:
        text = f"{self.text} from {server_state.kv_store['name']}"
        return Transformed(text, self.number + 1, self.function(self.tensor))


def triple(tensor: Tensor) -> Tensor:
    return 3 * tensor


def run_client(ip_config: str, group_id: int) -> None:
    dist.connect_to_server(ip_config, SERVERS_PER_MACHINE, group_id)
    tensor = np.random.default_rng().integers(-(2**40), 2**40, (1000, 1000))
    request = Transform("hello", 41, tensor, triple)

    def show(call: str, response: dist.Response | None) -> None:
        assert isinstance(response, Transformed)
        np.testing.assert_array_equal(response.tensor, 3 * tensor)
        print(f"{call}: {response.text}, {response.number}")

    servers = dist.read_ip_config(ip_config, SERVERS_PER_MACHINE)
    for server_id in servers:
        dist.send_request(server_id, request)
        show("send_request", dist.recv_response())
    # A machine's servers take turns, so each gets one of these.
    machines = [server_id // SERVERS_PER_MACHINE for server_id in servers]
    for machine_id in machines:
        dist.send_request_to_machine(machine_id, request)
        show("send_request_to_machine", dist.recv_response())
    for call in (dist.remote_call, dist.remote_call_to_machine):
        for response in call([(machine_id, request) for machine_id in machines]):
            show(call.__name__, response)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("role", choices=["server", "client", "stop"])
    parser.add_argument("ip_config")
    parser.add_argument("--id", type=int, default=0, help="the server's, or the client's group")
    parser.add_argument("--keep-alive", action="store_true")
    flags = parser.parse_args()

    dist.register_service(1, Transform, Transformed)
    if flags.role == "server":
        state = dist.ServerState({"name": f"server {flags.id}"}, None, None, flags.keep_alive)
        dist.start_server(flags.id, flags.ip_config, SERVERS_PER_MACHINE, 1, state)
    elif flags.role == "client":
        run_client(flags.ip_config, flags.id)
    else:
        dist.shutdown_servers(flags.ip_config, SERVERS_PER_MACHINE)


if __name__ == "__main__":
    main()
