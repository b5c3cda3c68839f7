"""The part of `Scheduler` that is alike for every system behind an HTTP client."""

from ..transport.client import Client


class HttpSystem:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.host = client.host

    def now(self) -> float:
        return self._client.server_time()

    def slowdown(self) -> float:
        return self._client.slowdown

    def close(self) -> None:
        self._client.close()
