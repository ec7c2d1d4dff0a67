"""Keys for features that are text."""

import numpy as np

from parashard import _arguments, _core
from parashard._arrays import ArrayLike, Keys, is_torch
from parashard._errors import BadTypeError, BadValueError


def hash(strings: ArrayLike, namespace: str = "") -> Keys:
    """Gives the keys, as uint64 of the same shape, that the csv reader makes of these cells.

    Their column's name is the reader's namespace. An integer stands for its decimal digits.
    """
    _arguments.instance("namespace", namespace, str)
    cells = np.asarray(strings.tolist() if is_torch(strings) else strings, object)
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
