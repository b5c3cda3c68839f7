"""The part of `Scheduler` that is alike for every system behind an HTTP client."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ..transport.client import Client

T = TypeVar("T")
R = TypeVar("R")


class HttpSystem:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.host = client.host
        self.address = client.address

    def now(self) -> float:
        return self._client.server_time()

    def slowdown(self) -> float:
        return self._client.slowdown

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return self._client.each(work, items)

    def close(self) -> None:
        self._client.close()
