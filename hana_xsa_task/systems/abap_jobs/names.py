"""The marker, which is in the job's name: nothing else that we may write comes back in a listing.

    Z_POST_LE_1QM4VKBY7A2XHTCR5NAB3F
    stem      1 job  launch   data, try, owner

After up to nine characters of JOB and `_1`, all is base 32: five characters of JOB's digest, nine
of the launch id's, three of the data's, two for the attempt's number and two at random.

This is a stored format: every later release must read version 1 as it is written here.
"""

import hashlib
import os
import re
from dataclasses import replace

from ...model.errors import Failure
from ...model.runs import Attempt
from ...text import ref

LIMIT = 32
_DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
_LAUNCH, _DATA, _NUMBER, _RANDOM = 9, 3, 2, 2
ANY_MARKED = "*_1*"
"""A mask that fits the names of all our runs, and some others."""
_MARKED = re.compile(r"\w{1,9}_1[A-Z2-7]{21}")


def prefix(job_name: str) -> str:
    """What the names of all our runs of a job begin with. Letter case makes no difference."""
    stem = re.sub("[^A-Z0-9]", "_", job_name.upper()[:9])
    return f"{stem}_1{_digest(job_name.upper(), 5)}"


def of(job_name: str, attempt: Attempt) -> str:
    if attempt.number >= 32**_NUMBER:
        raise Failure(
            f"This launch id has had {attempt.number - 1} attempts, the most that a name holds.",
            f"Give each run its own {ref('launch_id')}.",
        )
    launch = _mixed(attempt.launch.removeprefix("~"), job_name)
    random = _write(int.from_bytes(os.urandom(2), "big"), _RANDOM)
    return prefix(job_name) + launch + attempt.digest + _write(attempt.number, _NUMBER) + random


def attempt_in(name: str, job_name: str, time: float) -> Attempt | None:
    if not is_marked(name) or not name.startswith(start := prefix(job_name)):
        return None
    launch = "~" + _mixed(name[len(start) :][:_LAUNCH], job_name)
    return replace(attempt_of_unknown_job(name, time), launch=launch)


def mask(job_name: str) -> str:
    """Return the mask that finds all our runs of a job in SM37."""
    return f"{prefix(job_name)}*"


def mask_in(name: str) -> str:
    """Return the mask of the job that a marked name belongs to."""
    return f"{name[: -(_LAUNCH + _DATA + _NUMBER + _RANDOM)]}*"


def attempt_of_unknown_job(name: str, time: float) -> Attempt:
    """Return the attempt in a marked name, with the mask of its launch's runs as the launch id.

    The launch id's own digest cannot be had without the job's name.
    """
    start, rest = name[: -(_DATA + _NUMBER + _RANDOM)], name[-(_DATA + _NUMBER + _RANDOM) :]
    number = _read(rest[_DATA:-_RANDOM])
    return Attempt(
        launch=f"{start}*", digest=rest[:_DATA], number=number, sequence=number, time=int(time)
    )


def is_marked(name: str) -> bool:
    return bool(_MARKED.fullmatch(name))


def is_same_attempt(name: str, other: str) -> bool:
    """Whether they have one job, launch id, data and number."""
    return name[:-_RANDOM] == other[:-_RANDOM]


def launch_key(launch_id: str) -> str:
    """A key stands for itself, so that the one which `history` shows can be used as the id."""
    is_key = re.fullmatch(f"~[A-Z2-7]{{{_LAUNCH}}}", launch_id)
    return launch_id if is_key else "~" + _digest(launch_id, _LAUNCH)


def digest(data: str) -> str:
    return _digest(data, _DATA)


def _mixed(launch: str, job_name: str) -> str:
    """Two jobs may share a prefix, and must not share a launch. Mixing twice undoes it."""
    return _write(_read(launch) ^ _read(_digest(f"launch of {job_name.upper()}", _LAUNCH)), _LAUNCH)


def _digest(text: str, length: int) -> str:
    return _write(int(hashlib.sha256(text.encode()).hexdigest(), 16), length)


def _write(number: int, length: int) -> str:
    """Its last `length` digits."""
    return "".join(_DIGITS[number >> 5 * place & 31] for place in reversed(range(length)))


def _read(digits: str) -> int:
    return sum(_DIGITS.index(digit) << 5 * place for place, digit in enumerate(reversed(digits)))
