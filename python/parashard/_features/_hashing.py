"""Keys for features that are text."""

import numpy as np

from parashard import _core
from parashard._common import _arguments
from parashard._common._arrays import ArrayLike, Keys, is_torch
from parashard._errors import BadTypeError, BadValueError, about_files
from parashard._features._raw_rows import cell_text


def hash(strings: ArrayLike, namespace: str = "", *, model: _arguments.Path | None = None) -> Keys:
    """Returns a key for each text, as uint64 of the same shape. An integer stands for its digits.

    With `model`, a checkpoint folder of `parashard train` or one version in it, the keys are those
    that this model gives the ids in that namespace or column. It then also takes floats, booleans
    and None, as `Predictor` does. Without `model`, each spelling has a key of its own.
    """
    _arguments.instance("namespace", namespace, str)
    cells = np.asarray(strings.tolist() if is_torch(strings) else strings, object)
    if model is not None:
        ids = [_id_bytes(index, cell) for index, cell in enumerate(cells.ravel().tolist())]
        with about_files():
            keys = _core.hash_for_model(ids, namespace, _arguments.path("model", model))
        return np.frombuffer(keys, np.uint64).reshape(cells.shape)
    texts = cells.ravel().tolist()
    for index, text in enumerate(texts):
        if isinstance(text, str | bytes):
            continue
        if isinstance(text, bool) or not isinstance(text, int | np.integer):
            raise BadTypeError(
                "strings must hold str, bytes or integers in rows of one length, but item "
                f"{index} is {text!r:.80}"
            )
        texts[index] = str(text)
    try:
        keys = _core.hash(texts, namespace)
    except UnicodeEncodeError as error:
        raise BadValueError(f"{error.object!r:.80} is not valid Unicode") from None
    return np.frombuffer(keys, np.uint64).reshape(cells.shape)


def _id_bytes(index: int, value: object) -> bytes:
    try:
        return value if isinstance(value, bytes) else cell_text(value).encode()
    except TypeError as error:
        raise BadTypeError(f"item {index}: {error}") from None
    except UnicodeEncodeError as error:
        raise BadValueError(f"{error.object!r:.80} is not valid Unicode") from None
