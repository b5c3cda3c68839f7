"""Diagnostics: structlog in front of the standard logger `hana_xsa_task`."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog
from structlog.typing import EventDict

from .redaction import Secrets
from .text import printable

Log = structlog.stdlib.BoundLogger

_LOGGER = logging.getLogger("hana_xsa_task")
_LOGGER.addHandler(logging.NullHandler())


def logger(secrets: Secrets) -> Log:
    """A logger that hides `secrets`, and neither uses nor changes structlog's global settings."""
    details = structlog.processors.LogfmtRenderer()

    def render(_: object, level: str, entry: EventDict) -> str:
        hidden = {key: secrets.hide(str(value)) for key, value in entry.items()}
        return printable(f"{hidden.pop('event')} {details(None, level, hidden)}".rstrip())

    return Log(
        _LOGGER,
        processors=[structlog.stdlib.filter_by_level, structlog.processors.format_exc_info, render],
        context={},
    )


@contextmanager
def shown(level: str, write: Callable[[str], None]) -> Iterator[None]:
    """Pass diagnostics from `level` up to `write`. For programs; the library never calls this."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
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
