"""The client's side of services."""

import threading
from collections.abc import Iterable

from parashard import _core
from parashard._common import _arguments
from parashard._common._process_scoped import ProcessScoped
from parashard._errors import BadTypeError, BadValueError, Error, StateError
from parashard.distributed import _services, _wire
from parashard.distributed._services import Request, Response


class Connection:
    def __init__(self, config: _core.IpConfig, group_id: int) -> None:
        self.servers = config.servers()
        self.core = _core.Client(config, group_id)

    def raise_one_way_failure(self) -> None:
        """Raises the error of a one-way request, which has no caller waiting for its reply."""
        if reply := self.core.take_one_way_reply():
            _response_in(reply)

    def leave(self, finishes_requests: bool) -> None:
        try:
            if finishes_requests:
                self.core.flush()
                self.raise_one_way_failure()
        finally:
            self.core.close()


connection = ProcessScoped[Connection]("connect_to_server()", Connection.leave)


def connect_to_server(ip_config: _arguments.Path, num_servers: int, group_id: int = 0) -> None:
    """Makes this process a client in group `group_id`. Waits for the servers to start."""
    config = _services.load_config(ip_config, num_servers)
    group_id = _arguments.whole_number("group_id", group_id)
    connection.join(lambda: Connection(config, group_id), "Call exit_client() first.")


def exit_client() -> None:
    """Waits for this client's requests, and leaves its group. A process that exits does so too."""
    if current := connection.take():
        current.leave(finishes_requests=True)


def shutdown_servers(ip_config: _arguments.Path, num_servers: int) -> None:
    """Ends the servers, once they have handled the requests that have reached them."""
    config = _services.load_config(ip_config, num_servers)
    current = connection.current
    if current is None or current.servers != config.servers():
        _core.stop_servers(config)
        return
    connection.take()
    try:
        current.core.stop_servers()
        current.raise_one_way_failure()
    finally:
        current.core.close()


def send_request(server_id: int, request: Request) -> None:
    """Does not wait. The response, if the service has one, comes from `recv_response`."""
    server_id = _arguments.whole_number("server_id", server_id)
    is_one_way = _services.service_of(request).response_class is None
    connection.get().core.send(server_id, *_pack(request), is_one_way)


def send_request_to_machine(machine_id: int, request: Request) -> None:
    """As `send_request`. The machine's servers take turns."""
    send_request(_pick_server(machine_id), request)


def recv_response(timeout: float | None = 0) -> Response | None:
    """The next response to arrive, or None after `timeout` milliseconds. 0 means no limit.

    If a request has failed, its exception is raised in place of its response.
    """
    current = connection.get()
    limit = _arguments.time_limit(timeout) / 1000
    while (reply := current.core.receive(limit or current.core.peer_timeout())) is None:
        if limit:
            return None
        if not current.core.expects_reply() and threading.active_count() == 1:
            raise StateError("recv_response would wait for ever, as no request awaits a response")
    return _response_in(reply)


def remote_call(
    target_and_requests: Iterable[tuple[int, Request]], timeout: float | None = 0
) -> list[Response | None]:
    """Sends each `(machine_id, request)` at once, and returns the responses in the same order.

    That of a one-way request is None. After `timeout` milliseconds, unless that is 0, this raises
    a TimeoutError. If requests fail, it raises the exception of the first.
    """
    calls = []
    for pair in target_and_requests:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise BadTypeError(f"expected (machine_id, request) pairs, not {type(pair).__name__}")
        calls.append((_pick_server(pair[0]), *_pack(pair[1])))
    replies = connection.get().core.call(calls, _arguments.time_limit(timeout) / 1000)
    return [_response_in(reply) for reply in replies]


def remote_call_to_machine(
    target_and_requests: Iterable[tuple[int, Request]], timeout: float | None = 0
) -> list[Response | None]:
    """The same as `remote_call`."""
    return remote_call(target_and_requests, timeout)


def client_barrier() -> None:
    """Waits until all clients of the group have come here, and their requests have been handled."""
    current = connection.get()
    current.core.barrier()
    current.raise_one_way_failure()


def _pick_server(machine_id: int) -> int:
    return connection.get().core.pick_server(_arguments.whole_number("machine_id", machine_id))


def _pack(request: Request) -> tuple[int, _wire.Frames]:
    service = _services.service_of(request)
    return service.id, _wire.pack(request.__getstate__(), f"a {type(request).__name__}")


def _response_in(reply: "_core._ServiceReply") -> Response | None:
    server_id, service_id, frames = reply
    if isinstance(frames, Error):
        raise frames
    kind = _services.by_id[service_id].response_class
    state = _wire.unpack_result(frames, f"server {server_id}") if frames else None
    if (kind is None) == bool(frames):
        raise BadValueError(
            f"service {service_id} is one-way on only one of server {server_id} and this client"
        )
    return _services.rebuild(kind, state) if kind else None
