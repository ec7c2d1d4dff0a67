"""What the clients and the servers of a service share."""

import os
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from parashard import _core
from parashard._common import _arguments
from parashard._errors import BadTypeError, FileError, MissingFileError, UnknownNameError
from parashard.distributed._server import ServerState


class _Message:
    def __getstate__(self) -> Any:
        """What is sent: anything picklable. Arrays in it travel as frames of their own."""
        return vars(self)

    def __setstate__(self, state: Any) -> None:
        """Gets that on the other side, in place of `__init__`."""
        vars(self).update(state)


class Response(_Message):
    """The base of a service's answers."""


class Request(_Message):
    """The base of a service's requests."""

    def process_request(self, server_state: ServerState) -> Response | None:
        """Runs on the server. Returns the service's response, or None if it is one-way."""
        raise NotImplementedError(f"{type(self).__name__} does not define process_request")


class Service(NamedTuple):
    id: int
    request_class: type[Request]
    response_class: type[Response] | None


M = TypeVar("M", bound=_Message)

by_id: dict[int, Service] = {}
_by_request_class: dict[type[Request], Service] = {}


def register_service(
    id: int, request_class: type[Request], response_class: type[Response] | None = None
) -> None:
    """Call this on clients and, before `start_server`, on servers.

    With no `response_class`, the service is one-way.
    """
    for name, given, base in (
        ("request_class", request_class, Request),
        ("response_class", response_class or Response, Response),
    ):
        if not (isinstance(given, type) and issubclass(given, base)):
            raise BadTypeError(f"{name} must be a subclass of {base.__name__}, not {given!r}")
    service = Service(
        _arguments.whole_number("the service's id", id), request_class, response_class
    )
    by_id[service.id] = _by_request_class[request_class] = service


def service_of(request: Request) -> Service:
    kind = type(_arguments.instance("a request", request, Request))
    service = _by_request_class.get(kind)
    if service is None:
        raise UnknownNameError(f"{kind.__name__} is not registered. Call register_service first.")
    if (current := by_id[service.id].request_class) is not kind:
        raise UnknownNameError(
            f"service {service.id} was registered for {kind.__name__}, and then again for "
            f"{current.__name__}. Give each its own id."
        )
    return service


def rebuild(kind: type[M], state: Any) -> M:
    message = kind.__new__(kind)
    message.__setstate__(state)
    return message


def load_config(path: _arguments.Path, num_servers: int) -> _core.IpConfig:
    if not isinstance(path, str | os.PathLike):
        raise BadTypeError(f"ip_config must be a file's path, not {type(path).__name__}")
    count = _arguments.whole_number("num_servers", num_servers, 1, 65535)
    try:
        text = Path(path).read_bytes()
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        raise kind(error.errno, error.strerror, error.filename) from None
    return _core.IpConfig(text, os.fsencode(path).decode(errors="replace"), count)


def read_ip_config(path: _arguments.Path, num_servers: int) -> dict[int, list[int | str]]:
    """Returns `{server_id: [machine_id, ip, port, num_servers]}`.

    The file has one machine a line, as `ip` or `ip port`. Each runs `num_servers` servers, on
    consecutive ports from that one, or from 30050.
    """
    servers = load_config(path, num_servers).servers()
    return {
        server_id: [server_id // num_servers, ip, port, num_servers]
        for server_id, (ip, port) in enumerate(servers)
    }
