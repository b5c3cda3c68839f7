"""A job's data, which is checked as JSON and then passed on with every key and digit unchanged."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from ..text import ref

Data = dict[str, Any]
Steps = dict[int, Data]
"""The parameters of each of a job's steps, by its number. Most jobs have only step 1."""


class DataRequest(NamedTuple):
    """What a user has asked for as the job's data: one source at most, and any overrides."""

    text: str | None = None
    """The JSON text that was given, directly or in a file."""
    text_field: str = "data"
    """The name of the field that gave the text, for messages."""
    copy: bool = False
    copy_from: str | None = None
    set: Mapping[str, str] = {}
    set_json: Mapping[str, Any] = {}


REQUEST_LIMIT = 100 * 1024
DEPTH_LIMIT = 100
# The closing quote is optional so that an unclosed string is scanned once, not once per quote.
_TOKENS = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[\[\]{}]|NaN|-?Infinity', re.DOTALL)
_COMMON_MISTAKES = {
    **dict.fromkeys("/#", "JSON has no comments"),
    **dict.fromkeys("'\u2018\u201c\u201d\u201e", "JSON needs straight double quotes"),
    "`": "A Markdown code fence is not part of JSON",
    "\xa0": "A no-break space is not a space in JSON",
}


class Number(str):
    """A JSON number as it was written: a float would lose digits."""


def parse(text: str) -> Data:
    """Read a JSON object. A ValueError gives the cause and the position, never a value."""
    text = text.removeprefix("\ufeff")
    if not text.strip():
        raise ValueError("is empty; write {} for no parameters")
    if re.fullmatch(r"[^{\n]{1,300}\.json", text.strip()):
        raise ValueError(f"is a file's name, not its content; a file goes in {ref('data_file')}")
    if not isinstance(data := parse_value(text), dict):
        raise ValueError('must be a JSON object, such as {"period": "2031-03"}')
    return data


def parse_value(text: str) -> Any:
    try:
        _check_tokens(text)
        return json.loads(text, object_pairs_hook=unique, parse_int=Number, parse_float=Number)
    except json.JSONDecodeError as error:
        raise ValueError(describe_syntax_error(error)) from None


def documents(text: str) -> Iterator[Data]:
    """Each JSON object in the text, without the lines that a command printed around it."""
    decoder, end = json.JSONDecoder(object_pairs_hook=unique), 0
    while (start := text.find("{", end)) >= 0:
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise ValueError(describe_syntax_error(error)) from None
        except RecursionError:
            raise ValueError("is nested too deeply") from None
        yield document


def dump(value: Any) -> str:
    """Compact JSON, in the order and with the digits that were read."""
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise ValueError("has a key that is not text")
        return "{" + ",".join(f"{dump(key)}:{dump(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(dump, value)) + "]"
    if isinstance(value, Number | Decimal):
        return str(value)
    # Half a surrogate pair has no UTF-8 form, so it goes back into the escape that it came as.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def from_python(value: Any) -> str:
    """A program's value as JSON text, or a ValueError if JSON has no form for it."""
    try:
        parse_value(text := dump(value))
    except TypeError as error:
        raise ValueError(f"holds a value that is not plain: {error}") from None
    except RecursionError:
        raise ValueError(f"is nested deeper than {DEPTH_LIMIT}") from None
    return text


def check_size(request: str) -> None:
    if (size := len(request.encode())) > REQUEST_LIMIT:
        raise ValueError(f"makes a request of {size} bytes; the limit is {REQUEST_LIMIT} (100 KB)")


def unique(pairs: list[tuple[str, Any]]) -> Data:
    """An object from its members, of which none may silently replace another."""
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"has the key {dump(key[:100])} twice")
    return members


def describe_syntax_error(error: json.JSONDecodeError) -> str:
    """The parser's complaint or, for the usual slips, their name."""
    before, found = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 1]
    cause = _COMMON_MISTAKES.get(found, error.msg.removesuffix(" at"))
    if before.endswith(",") and found in ("}", "]"):
        cause = "Illegal trailing comma"
    elif '"' not in error.doc and re.match(r"'?\{\s*(\w|\}'$)", error.doc):
        cause = (
            "It has no double quotes. If cmd.exe or PowerShell has changed its quotes, "
            f"give it as {ref('data_file')}"
        )
    return f"is not valid JSON at line {error.lineno}, column {error.colno}: {cause}"


def _check_tokens(text: str) -> None:
    """Refuse, with their position, the things that Python's parser lets through."""
    depth = 0
    for token in _TOKENS.finditer(text):
        first = token[0][0]
        depth += (first in "[{") - (first in "]}")
        if depth > DEPTH_LIMIT:
            raise json.JSONDecodeError(f"Nested deeper than {DEPTH_LIMIT}", text, token.start())
        if first in "NI-":
            raise json.JSONDecodeError(f"{token[0]} is not a JSON number", text, token.start())
