"""The state of a service's server."""

from typing import Any


class ServerState:
    """What each request is handed. Requests may keep attributes of their own on it."""

    def __init__(
        self, kv_store: Any, local_g: Any, partition_book: Any, keep_alive: bool = False
    ) -> None:
        self.kv_store = kv_store
        self.local_g = local_g
        self.partition_book = partition_book
        self.keep_alive = keep_alive

    @property
    def graph(self) -> Any:
        """Another name for `local_g`, as DGL's handlers use."""
        return self.local_g

    @graph.setter
    def graph(self, graph: Any) -> None:
        self.local_g = graph
