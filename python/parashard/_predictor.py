"""Scoring raw rows with the model of a job."""

import os
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from parashard import _core
from parashard._client import Client
from parashard._common import _arguments
from parashard._errors import BadTypeError, Error, about_files
from parashard._features._raw_rows import Features, Row, as_rows

_ATTEMPTS = 3


class _Model(NamedTuple):
    scorer: _core.Scorer
    features: Features

    @staticmethod
    def of(scorer: _core.Scorer) -> "_Model":
        return _Model(scorer, Features(*scorer.features()))

    def score(self, rows: list[Row], followers: _core.Tables | None) -> NDArray[np.float64]:
        scores = self.scorer.score(followers, len(rows), *self.features.to_cells(rows))
        labels = self.scorer.label_count()
        flat = np.frombuffer(scores, np.float64)
        return flat if labels == 1 else flat.reshape(labels, len(rows)).T


class Predictor:
    """Scores rows with a model that `parashard train` has saved. It may be used from any thread.

    `source` is a checkpoint folder or one version in it, whose weights are loaded now. Or it is a
    client of followers (`parashard serve --follow`), and each call uses the newest version that
    they all hold; inside `client.snapshot()`, that snapshot's.

    A PyTorch model needs its class in `module`, named as in the job's `model.module`.
    """

    def __init__(self, source: "_arguments.Path | Client", *, module: str = "") -> None:
        self._module = os.fsencode(_arguments.instance("module", module, str))
        self._source: Client | _Model
        # The latest version that was used on followers. A forked child has another core.
        self._latest: tuple[int, _core.Tables, _Model] | None = None
        if isinstance(source, Client):
            self._source = source
        elif isinstance(source, str | bytes | os.PathLike):
            with about_files():
                folder = _arguments.path("source", source)
                self._source = _Model.of(_core.Scorer.load(folder, self._module))
        else:
            raise BadTypeError(
                f"source must be a checkpoint folder or a client, not {type(source).__name__}"
            )

    def predict(self, rows: Iterable[Row]) -> NDArray[np.float64]:
        """Returns each row's score: a probability, or with the squared loss the value.

        With several labels, the scores have the shape [rows, labels].

        A row maps column names to what the data had there: a text or a number, or None if it is
        empty. A sparse column also takes a list of ids, or a dict of ids and their weights.
        """
        listed = as_rows(rows)
        if isinstance(self._source, _Model):
            return self._source.score(listed, None)
        connection = self._source._connection
        for _ in range(0 if connection.version() else _ATTEMPTS - 1):
            try:
                return self._on_followers(self._source, listed)
            except Error as error:
                if error._code != "ABORTED":  # A follower has dropped the version meanwhile.
                    raise
        return self._on_followers(self._source, listed)

    def _on_followers(self, client: Client, rows: list[Row]) -> NDArray[np.float64]:
        with client.snapshot():
            version, core = client._connection.version(), client._connection.core()
            latest = self._latest
            if latest is None or latest[0] != version or latest[1] is not core:
                scorer = _core.Scorer.on_followers(core, version, self._module)
                latest = (version, core, _Model.of(scorer))
                self._latest = latest
            return latest[2].score(rows, core)
