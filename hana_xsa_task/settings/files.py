"""Reading the small text files that users hand us."""

import errno
import json
import re
from pathlib import Path

from ..model.errors import Invalid
from ..output.text import invisible_character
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
        with open(0 if piped else expanded(path), "rb", closefd=not piped) as file:
            return file.read(limit + 1)

    try:
        raw = timer.call(read, TIME_LIMIT)
        if len(raw) <= limit:
            return raw.decode(json.detect_encoding(raw))
        cause = f"{name} is larger than {megabytes} MB"
    except OSError as error:
        cause = f"cannot read {_shown(name)}: {error.strerror}"
        if character := invisible_character(name.replace("\n", "")):
            cause += f"; the name holds the invisible character {character}"
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line} of {name} is not UTF-8 text; save it as {form}"
    except ValueError:  # No file's name can hold a null character.
        cause = f"the file's name holds the character {invisible_character(name)}"
    except Overdue:
        cause = f"{name} did not end within {TIME_LIMIT}s"
    raise Invalid(**{field: cause})


def expanded(path: Path | str) -> Path:
    """Return the path with a leading ~ replaced, or raise OSError if that home is not known."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        cause = "the user has no home folder for ~ to stand for, so give the whole path"
        raise OSError(errno.ENOENT, cause) from None


def _shown(name: str) -> str:
    """A value that does not look like a path may be a secret, pasted into the wrong field."""
    is_content = re.search(r'[{"\n]|-----BEGIN|[A-Za-z0-9+=_-]{48}|^[A-Za-z0-9+/=_ -]{100,}$', name)
    return "the value as a file's name (is it the file's content?)" if is_content else name
