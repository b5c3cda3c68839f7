"""Times, durations and other people's text, made fit to print."""

import re
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta, timezone

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
# Control characters, the separators that some viewers break lines at, and direction overrides.
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# Unicode counts these as printable, but they are drawn as nothing.
_BLANK_LETTERS = re.compile("[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f\uffa0]")
_USUAL_NAMES = {
    "\ufeff": "byte order mark",
    "\t": "tab",
    "\r": "carriage return",
    "\n": "line feed",
}
# References to these stand for words that differ between interfaces, as the names of fields do.
_PHRASES = {"no_data": "data={}", "where_data_fields_are": ""}


def ref(field: str) -> str:
    """A reference to a field in a message. `labelled` turns it into what the reader calls it."""
    return f"\u2039{field}\u203a"


def labelled(message: str, labels: Mapping[str, str]) -> str:
    """Without a label, as in Python, a field goes by its own name."""
    labels = {**_PHRASES, **labels}
    return re.sub("\u2039([a-z_]+)\u203a", lambda found: labels.get(found[1], found[1]), message)


def printable(line: str) -> str:
    """Spell out whatever could move a terminal's cursor."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], line)


def invisible_character(text: str) -> str | None:
    """Name the first character that a reader would not see, or would take for a plain space."""
    for character in text:
        looks_blank = not character.isprintable() or _BLANK_LETTERS.match(character)
        # Japanese text has a wide space of its own, which nobody takes for a plain one.
        if looks_blank and character != "\u3000" and unicodedata.category(character) != "Cn":
            name = _USUAL_NAMES.get(character) or unicodedata.name(character, "control character")
            return f"U+{ord(character):04X} ({name.lower()})"
    return None


def excerpt(text: str, limit: int) -> str:
    """The start of `text` on one line. Hide secrets first: half a secret is not recognised."""
    line = " ".join(text[: 20 * limit].split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def listed(items: Sequence[str], separator: str = ", ", most: int = 10) -> str:
    """Join the first few items, and say how many more there are."""
    more = [f"{len(items) - most} more"] if len(items) > most else []
    return separator.join([*items[:most], *more])


def span(seconds: float) -> str:
    """A duration in its two largest units: `0.5s`, `42s`, `15m`, `2h 5m`."""
    if seconds < 10:
        return f"{round(max(0, seconds), 2):g}s"
    whole = round(seconds)
    parts = [(whole // 86400, "d"), (whole // 3600 % 24, "h"), (whole // 60 % 60, "m")]
    parts.append((whole % 60, "s"))
    first = next(index for index, (count, _) in enumerate(parts) if count)
    return " ".join(f"{count}{unit}" for count, unit in parts[first : first + 2] if count)


def stamp(moment: float | None) -> str | None:
    """Seconds since the epoch as ISO 8601, in UTC."""
    # Not gmtime, which on Windows refuses dates before 1970 and after 3000.
    return None if moment is None else f"{_EPOCH + timedelta(seconds=moment):%Y-%m-%dT%H:%M:%SZ}"


def bar(share: float, width: int, *, rest: bool = False) -> str:
    """`share` of `width` cells filled; with `rest`, the others are shaded."""
    full, empty = "█░" if "utf" in (getattr(sys.stdout, "encoding", "") or "").lower() else "#."
    cells = min(max(round(share * width), 0 if rest else 1), width)
    return full * cells + empty * (width - cells) * rest
