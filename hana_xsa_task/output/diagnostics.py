"""Diagnostics: structlog in front of the standard logger `hana_xsa_task`.

Most launches have none, so structlog is imported for the first. Its global settings are neither
used nor changed.
"""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from functools import partialmethod
from typing import Any

from .redaction import Secrets
from .text import labelled, printable, stamp

_LOGGER = logging.getLogger("hana_xsa_task")
_LOGGER.addHandler(logging.NullHandler())


class Log:
    """The diagnostics of one launch or session, which calls fields by their `labels`."""

    def __init__(
        self, labels: Mapping[str, str], on_warning: Callable[[str], object] | None = None
    ) -> None:
        self.secrets = Secrets()
        self.warnings: list[str] = []
        self.for_last_line: list[str] = []
        self.context: dict[str, object] = {}
        """What is bound to every diagnostic."""
        self._labels = labels
        self._on_warning = on_warning

    def readable(self, message: str) -> str:
        """A message with its secrets hidden, and its fields named as the reader knows them."""
        return labelled(self.secrets.hide(message), self._labels)

    def warn(self, message: str, *, last: bool = False) -> None:
        """Warn once, and keep the warning for the result; with `last`, for its last line too."""
        if (message := self.readable(message)) not in self.warnings:
            self.warnings.append(message)
            self.for_last_line += [message] * last
            self.warning(message)
            if self._on_warning:
                self._on_warning(message)

    def _write(self, level: int, event: str, **details: Any) -> None:
        if _LOGGER.isEnabledFor(level):
            import structlog

            processors: list[Any] = [structlog.processors.format_exc_info, self._render]
            logger = structlog.stdlib.BoundLogger(_LOGGER, processors, {})
            logger.bind(**self.context).log(level, event, **details)

    debug = partialmethod(_write, logging.DEBUG)
    info = partialmethod(_write, logging.INFO)
    warning = partialmethod(_write, logging.WARNING)
    error = partialmethod(_write, logging.ERROR)

    def _render(self, _: object, level: str, entry: MutableMapping[str, Any]) -> Any:
        from structlog.processors import LogfmtRenderer

        shown = {
            key: value if isinstance(value, int) else self.readable(str(value))
            for key, value in entry.items()
            if value is not None
        }
        details = LogfmtRenderer()(None, level, {k: v for k, v in shown.items() if k != "event"})
        return (printable(f"{shown['event']} {details}".rstrip()),), {"extra": {"entry": shown}}


@contextmanager
def shown(level: str, write: Callable[[str], None], *, as_json: bool) -> Iterator[None]:
    """Pass diagnostics from `level` up to `write`. For programs; the library never calls this."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            from structlog.processors import JSONRenderer

            if as_json:
                head = {"timestamp": stamp(record.created), "level": record.levelname.lower()}
                write(str(JSONRenderer()(None, "", head | vars(record)["entry"])))
            else:
                moment = time.strftime("%H:%M:%S", time.localtime(record.created))
                write(f"{moment} {record.levelname} {record.getMessage()}")

    handler, before = Handler(), (_LOGGER.level, _LOGGER.propagate)
    _LOGGER.addHandler(handler)
    _LOGGER.setLevel(level)
    _LOGGER.propagate = False
    try:
        yield
    finally:
        _LOGGER.removeHandler(handler)
        _LOGGER.setLevel(before[0])
        _LOGGER.propagate = before[1]
