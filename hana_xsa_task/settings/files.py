"""Reading the small text files that users hand us."""

import json
from pathlib import Path

from ..model.errors import Invalid
from ..timing.timer import Overdue, Timer

STDIN = "-"
TIME_LIMIT = 60


def read_text(
    field: str, path: Path | str, timer: Timer, form: str = "UTF-8", *, megabytes: int = 1
) -> str:
    """The text of the file that `field` names, in UTF-8, UTF-16 or UTF-32.

    If it is not text, the user is told to save it as `form`.
    """
    piped, limit = path == STDIN, megabytes << 20
    name = "standard input" if piped else str(path)

    def read() -> bytes:
        with open(0 if piped else Path(path).expanduser(), "rb", closefd=not piped) as file:
            return file.read(limit + 1)

    try:
        raw = timer.call(read, TIME_LIMIT)
        if len(raw) <= limit:
            return raw.decode(json.detect_encoding(raw))
        cause = f"{name} is larger than {megabytes} MB"
    except OSError as error:
        # What does not look like a path may be the content, pasted into the wrong field.
        shown = "the value as a file name" if "{" in name or "\n" in name else name
        cause = f"cannot read {shown}: {error.strerror}"
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line} of {name} is not UTF-8 text; save it as {form}"
    except Overdue:
        cause = f"{name} did not end within {TIME_LIMIT}s"
    raise Invalid(**{field: cause})
