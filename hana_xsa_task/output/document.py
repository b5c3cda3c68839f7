"""An answer as one JSON document, for programs."""

import json
from collections.abc import Iterator
from dataclasses import replace

from ..model.result import Result
from .page import Page


def json_pieces(answer: Result | Page) -> Iterator[str]:
    """One line of JSON, in pieces: there may be no memory for another copy of a huge log."""
    if isinstance(answer, Result):
        document = json.loads(replace(answer, log=()).to_json()) | {"log": answer.log}
    else:
        head = {"status_description": answer.status_description} if answer.exit_code else {}
        document = {"exit_code": answer.exit_code, **head, **answer.document}
    yield from json.JSONEncoder(default=vars).iterencode(document)
    yield "\n"


def json_text(result: Result | Page) -> str:
    """The whole document or, if there is no memory for that, all but the log."""
    if isinstance(result, Page):
        return "".join(json_pieces(result)).rstrip()
    try:
        return result.to_json()
    except MemoryError:
        warnings = (*result.warnings, "The job's log is too large for this result.")
        return replace(result, log=(), warnings=warnings).to_json()
