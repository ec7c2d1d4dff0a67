"""The peer: the same protocol over onnxruntime, as a bare ASGI application with no framework."""

from collections.abc import Awaitable, Callable
from typing import Any

import numpy as np
import onnxruntime
import orjson

Message = dict[str, Any]

_options = onnxruntime.SessionOptions()
_options.intra_op_num_threads = 1  # There is a process for each core.
_session = onnxruntime.InferenceSession("model.onnx", _options)
_TYPES = {"BYTES": object, "FP32": np.float32}


async def app(
    scope: Message,
    receive: Callable[[], Awaitable[Message]],
    send: Callable[[Message], Awaitable[None]],
) -> None:
    pieces = [await receive()]
    while pieces[-1].get("more_body"):
        pieces.append(await receive())
    if pieces[-1]["type"] == "http.disconnect":
        return
    request = orjson.loads(b"".join(piece["body"] for piece in pieces))
    inputs = {
        one["name"]: np.array(one["data"], _TYPES[one["datatype"]]) for one in request["inputs"]
    }
    (scores,) = _session.run(None, inputs)
    output = {"name": "score", "datatype": "FP32", "shape": scores.shape, "data": scores}
    body = orjson.dumps(
        {"model_name": "model", "outputs": [output]}, option=orjson.OPT_SERIALIZE_NUMPY
    )
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})
