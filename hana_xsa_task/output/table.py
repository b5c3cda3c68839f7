"""Tables that fit the terminal."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from itertools import accumulate

from .text import printable

_GAP, _INDENT = "  ", "    "


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    """Columns that do not fit go below their row, so that no id or name is ever cut.

    One without a header is an ornament, and is then left out.
    """
    cells = [[printable(str(cell or "")).expandtabs(1) for cell in row] for row in [header, *rows]]
    widths, room = [max(map(len, column)) for column in zip(*cells, strict=True)], width()
    shown = list(range(len(header)))
    if sum(widths) + len(_GAP) * (len(widths) - 1) > room:
        shown = [column for column in shown if header[column]]
    ends = accumulate(widths[column] + len(_GAP) for column in shown)
    fitting = max(sum(end - len(_GAP) <= room for end in ends), 1)
    for row in cells:
        yield _GAP.join(row[column].ljust(widths[column]) for column in shown[:fitting]).rstrip()
        for column in shown[fitting:] if row is not cells[0] else ():
            if row[column]:
                yield from wrapped(
                    f"{header[column].lower()}: {row[column]}", _INDENT, _INDENT + _GAP
                )


def wrapped(text: str, indent: str = "", below: str = "") -> list[str]:
    return textwrap.wrap(
        text, width(), initial_indent=indent, subsequent_indent=below, break_on_hyphens=False
    )


def width() -> int:
    """A pipe has no width, so each row stays on one line for programs such as grep."""
    limited = os.environ.get("COLUMNS") or (sys.stdout and sys.stdout.isatty())
    return max(shutil.get_terminal_size().columns, 40) if limited else sys.maxsize
