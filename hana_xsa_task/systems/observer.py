"""Listening to a system's replies for `check`, to learn the habits that SAP leaves open."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ..model.runs import Snapshot
from ..model.scheduler import Finding
from ..transport import replies
from ..transport.client import Client
from ..transport.wire import Reply


class Observer:
    """A system's own observer notes in `quirks` what it sees, by the names of the mock's."""

    unknown_id = ""

    def __init__(self, client: Client) -> None:
        self.quirks: dict[str, object] = {}
        self.verifies_tls = client.verifies_tls
        self.replies = 0
        self.admitted = self.tells_time = False
        self.stamps_ahead = 0.0
        self._client = client
        client.listener = self._hear

    def probe(self, snapshot: Snapshot) -> None:
        """Make the reads that show what ordinary requests do not."""

    def findings(self, *, write: bool) -> Iterable[Finding]:
        return ()

    def _see(self, path: str, reply: Reply, document: Any) -> None:
        raise NotImplementedError

    def _hear(self, path: str, reply: Reply) -> None:
        self.replies += 1
        if 200 <= reply.status < 300:
            self.admitted = True
            self.tells_time |= bool(replies.http_date(reply.headers.get("date")))
        # A reply of another shape shows no quirk. The client says what is wrong with it.
        with suppress(LookupError, TypeError, AttributeError, ValueError):
            self._see(path, reply, replies.document(reply))
