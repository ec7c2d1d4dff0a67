"""The server's side of services."""

import traceback

from parashard import _core
from parashard._common import _arguments
from parashard._errors import BadTypeError
from parashard.distributed import _services, _wire
from parashard.distributed._server import ServerState


def start_server(
    server_id: int,
    ip_config: _arguments.Path,
    num_servers: int,
    num_clients: int,
    server_state: ServerState,
) -> None:
    """Handles requests on this thread, one at a time.

    Returns when all `num_clients` clients of its group have come and gone or, with
    `server_state.keep_alive`, when `shutdown_servers` is called.
    """
    _arguments.instance("server_state", server_state, ServerState)
    _core.serve(
        _services.load_config(ip_config, num_servers),
        _arguments.whole_number("server_id", server_id, 0, _arguments.MAX_COUNT),
        _arguments.whole_number("num_clients", num_clients, 1, _arguments.MAX_COUNT),
        bool(server_state.keep_alive),
        list(_services.by_id),
        lambda service, frames: _handle(_services.by_id[service], frames, server_state),
    )


def _handle(
    service: _services.Service, frames: list[_core.Frame], server_state: ServerState
) -> _wire.Frames:
    name = service.request_class.__name__
    try:
        request = _services.rebuild(service.request_class, _wire.unpack(frames, f"a {name}"))
        response = request.process_request(server_state)
        if service.response_class is None:
            return []
        if not isinstance(response, service.response_class):
            raise BadTypeError(
                f"{name}.process_request must return a {service.response_class.__name__}, "
                f"not {type(response).__name__}"
            )
        return _wire.pack_result(response.__getstate__(), f"the response to a {name}")
    except Exception as error:
        if service.response_class is None:
            traceback.print_exc()  # Its client may never ask.
        return _wire.pack_failure(error)
