"""Datasets of multislot files, each of which goes through a pipe command, or of Arrow data."""

import os
import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from parashard import _arrow, _connecting, _core
from parashard._common import _arguments
from parashard._errors import BadTypeError, BadValueError, StateError, about_files
from parashard.distributed import _pass_keys
from parashard.distributed._slots import Batch, Layout, Slot


class Dataset:
    def __init__(self) -> None:
        self._files: list[bytes] | None = None
        self._table: Any = None
        self._date: str | None = None
        self.init()

    def init(
        self,
        batch_size: int = 1,
        thread_num: int = 1,
        use_var: Sequence[Slot] = (),
        pipe_command: str = "cat",
        *,
        download_cmd: str = "",
        parse_ins_id: bool = False,
        parse_content: bool = False,
        max_bad_rows: int = 0,
    ) -> None:
        """`use_var` lists the slots of a line, in order. `thread_num` threads read and parse.

        `pipe_command` runs under bash for each file, which is its standard input.
        `download_cmd` prints a file whose path has a scheme, such as "hdfs:/logs/part-0".
        With `parse_ins_id` and `parse_content`, a line starts with `1 TOKEN` for each, and a batch
        lists those under "ins_id" and "content". Up to `max_bad_rows` bad lines are skipped, with a
        warning.
        """
        self._batch_size = _arguments.whole_number(
            "batch_size", batch_size, 1, _arguments.MAX_COUNT
        )
        self._threads = _arguments.whole_number("thread_num", thread_num, 1, 1024)
        self._layout = Layout(use_var, bool(parse_ins_id), bool(parse_content))
        self._download_cmd = os.fsencode(_arguments.instance("download_cmd", download_cmd, str))
        self._pipe_command = os.fsencode(_arguments.instance("pipe_command", pipe_command, str))
        self._max_bad_rows = _arguments.whole_number("max_bad_rows", max_bad_rows, 0)

    def set_filelist(self, filelist: Collection[_arguments.Path]) -> None:
        """Names the files that this trainer reads, all of them. See `fleet.util.get_file_shard`."""
        names = list(filelist) if isinstance(filelist, Iterator) else filelist
        self._files = _arguments.paths("filelist", names)
        self._table = None

    def set_table(self, table: object) -> None:
        """Takes this trainer's samples from an Arrow table or a DataFrame, in place of files.

        Each slot is the column of its name. A whole number is its own key, and a text has the key
        of `hash(text, namespace=slot)`.
        """
        if not hasattr(table, "__arrow_c_stream__") and not hasattr(table, "iloc"):
            raise BadTypeError(
                f"table must be an Arrow table or a DataFrame, not {type(table).__name__}"
            )
        try:
            self._table = _arrow.to_table(table)
        except (TypeError, ValueError) as error:
            raise BadValueError(f"the table cannot be converted to Arrow: {error}") from None
        self._files = [b"table.arrow"]

    def set_date(self, date: str) -> None:
        """Gives the day, as "YYYYMMDD", that `train_from_dataset` tells the servers."""
        _core.parse_day(_arguments.instance("date", date, str))
        self._date = date

    def _read_config(self) -> _core.ReadConfig:
        if not self._layout.shapes:
            raise StateError("the dataset has no slots. Give them to init(), as use_var.")
        if self._files is None:
            raise StateError("the dataset has no files. Call set_filelist() first.")
        table = self._table
        return _core.ReadConfig(
            self._files,
            self._layout.to_core(),
            self._pipe_command if table is None else b"",
            self._download_cmd,
            self._threads,
            self._max_bad_rows,
            "ins_id" in self._layout.tags,
            "content" in self._layout.tags,
            _arrow.open_file if table is None else lambda *_: _arrow.open_table(table),
        )

    def __iter__(self) -> Iterator[Batch]:
        raise NotImplementedError


class QueueDataset(Dataset):
    """Reads its files anew for each epoch, and holds only a few megabytes for each thread."""

    def __iter__(self) -> Iterator[Batch]:
        """Returns batches, as dicts by slot name. The last may be smaller."""
        layout, size = self._layout, self._batch_size
        stream = _core.Stream(self._read_config())
        try:
            while True:
                with about_files():
                    gathered = stream.next(size)
                if gathered is None:
                    break
                yield layout.batch_of(gathered)
            _warn_of_bad_rows(*stream.bad_rows())
        finally:
            stream.close()


class InMemoryDataset(Dataset):
    """Holds its samples in memory, where they can be shuffled. The shuffles are reproducible."""

    def __init__(self) -> None:
        super().__init__()
        self._samples: _core.Samples | None = None
        self._loaded_layout = self._layout
        self._loading: tuple[_core.Loader, Layout] | None = None
        self._keys: _pass_keys.Keys | None = None
        self._loading_keys: _pass_keys.Keys | None = None
        self._shuffles = 0
        self._active_iterators = 0

    def load_into_memory(self, is_shuffle: bool = False) -> None:
        """Replaces the samples with those of the files, in a local shuffle if `is_shuffle`."""
        self.preload_into_memory()
        self.release_memory()
        try:
            self.wait_preload_done()
        finally:
            self._stop_loading()
        if is_shuffle:
            self.local_shuffle()

    def preload_into_memory(self) -> None:
        """Starts to load the files in the background. The samples in memory stay meanwhile."""
        self._stop_loading()
        self._loading = (_core.Loader(self._read_config()), self._layout)
        self._loading_keys = _pass_keys.find_ahead(*self._loading)

    def wait_preload_done(self) -> None:
        """Waits for the preload, whose samples then replace those in memory."""
        if self._loading is None:
            raise StateError("no preload is under way. Call preload_into_memory() first.")
        with about_files():
            self._samples = self._loading[0].wait()
        self._loaded_layout = self._loading[1]
        self._keys = self._loading_keys
        self._stop_loading()
        _warn_of_bad_rows(*self._samples.bad_rows())

    def local_shuffle(self) -> None:
        """Puts this trainer's samples in a new order."""
        self._samples = self._loaded().shuffled(self._next_seed())

    def global_shuffle(self, fleet: object = None) -> None:
        """Redistributes all trainers' samples among them, evenly and at random. All must call this.

        `fleet` is for scripts that come from PaddlePaddle, and changes nothing.
        """
        samples = self._loaded()
        trainers = _connecting.job_trainers()
        if trainers.count == 1:
            self.local_shuffle()
            return
        trainers.gather("shuffle their samples")
        world = trainers.open_collectives()
        self.release_memory()
        self._samples = samples.globally_shuffled(
            world, self._next_seed(), self._active_iterators == 0
        )

    def release_memory(self) -> None:
        """Drops the samples in memory. A preload goes on."""
        self._samples = self._keys = None

    def get_memory_data_size(self, fleet: object = None) -> int:
        """The samples in memory: here, or with `fleet` on all trainers, which all call this."""
        size = np.array(0 if self._samples is None else self._samples.size(), np.float64)
        return int(
            size if fleet is None else _connecting.job_trainers().sum("count their samples", size)
        )

    def get_shuffle_data_size(self, fleet: object = None) -> int:
        """The same as `get_memory_data_size`."""
        return self.get_memory_data_size(fleet)

    def __iter__(self) -> Iterator[Batch]:
        """Returns batches, as dicts by slot name. The last may be smaller."""
        samples, layout, size = self._loaded(), self._loaded_layout, self._batch_size
        self._active_iterators += 1
        try:
            for first in range(0, samples.size(), size):
                yield layout.batch_of(samples.batch(first, size))
        finally:
            self._active_iterators -= 1

    def _loaded(self) -> _core.Samples:
        if self._samples is None:
            raise StateError("the dataset has nothing in memory. Call load_into_memory() first.")
        return self._samples

    def _stop_loading(self) -> None:
        if self._loading is not None:
            self._loading[0].close()
        self._loading = self._loading_keys = None

    def _next_seed(self) -> int:
        self._shuffles += 1
        return _core.place()[0] << 32 | self._shuffles


def _warn_of_bad_rows(count: int, first: bytes) -> None:
    if count > 0:
        warnings.warn(
            f"skipped {count:,} bad row{'s' * (count > 1)}. The first: "
            f"{first.decode(errors='replace')}",
            stacklevel=3,
        )
