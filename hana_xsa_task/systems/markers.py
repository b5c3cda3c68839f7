"""This module writes and reads the markers that this tool puts in a schedule's description.

    hana-xsa-task/1 run 57 id=close-2031-03 try=2 at=20310304T050607Z data=3f2a9c1b7e
    hana-xsa-task/1 withdrawn 57 id=close-2031-03 try=2 at=20310304T050607Z data=3f2a9c1b7e
    hana-xsa-task/1 claim id=close-2031-03 by=9c1b7e3f2a4d until=20310304T050838Z
    hana-xsa-task/1 place id=close-2031-03 at=20310304T050607Z until=20310304T050838Z

These are a start, a start that was withdrawn, a claim and a queue entry. They are all that a
re-run or a concurrent launch knows of a launch. In a start, 57 is `Attempt.sequence`, and `try=`
has `Attempt.number`.

Each may end in ` k=` and five characters of an overlap key's digest. Version 1.0.0 of this tool
ignores that, and takes a queue entry for somebody's inactive schedule.

This is a stored format: every later version of this tool must read it as it is written here.
"""

import base64
import calendar
import hashlib
import re
import time

from ..model.runs import Attempt, Claim, QueueEntry

LIMIT = 120
"""This is the length of the longest description that every system stores."""
_TOOL = "hana-xsa-task/"
_LAUNCH = r"[A-Za-z0-9_.:+@~-]{1,36}"
_TIME = r"[1-9]\d{3}(?:0[1-9]|1[0-2])\d\dT\d{6}Z"
_OVERLAP_KEY = r"(?: k=([a-z2-7]{5})\b)?"
_ATTEMPT = re.compile(
    rf"{_TOOL}1 (run|withdrawn) (\d{{1,9}}) id=({_LAUNCH}) try=(\d{{1,9}}) at=({_TIME}) data=(\w+)"
    + _OVERLAP_KEY
)
_CLAIM = re.compile(rf"{_TOOL}1 claim id=({_LAUNCH}) by=(\w+) until=({_TIME}){_OVERLAP_KEY}")
_QUEUE_ENTRY = re.compile(
    rf"{_TOOL}1 place id=({_LAUNCH}) at=({_TIME}) until=({_TIME}){_OVERLAP_KEY}"
)


def of_attempt(attempt: Attempt, *, withdrawn: bool = False) -> str:
    """Return the marker of a start, or of one that was `withdrawn`."""
    return _with_overlap_key(
        f"{_TOOL}1 {'withdrawn' if withdrawn else 'run'} {attempt.sequence} id={attempt.launch} "
        f"try={attempt.number} at={_format_time(attempt.time)} data={attempt.digest}",
        attempt.key,
    )


def of_claim(claim: Claim) -> str:
    """Return the marker of a claim."""
    until = _format_time(claim.until)
    return _with_overlap_key(
        f"{_TOOL}1 claim id={claim.launch} by={claim.owner} until={until}", claim.key
    )


def of_queue_entry(entry: QueueEntry) -> str:
    """Return the marker of a queue entry."""
    times = f"at={_format_time(entry.since)} until={_format_time(entry.until)}"
    return _with_overlap_key(f"{_TOOL}1 place id={entry.launch} {times}", entry.key)


def attempt_in(description: str) -> Attempt | None:
    """Return the attempt that a description marks, even if somebody has added a remark."""
    if not (found := _ATTEMPT.search(description)):
        return None
    _, sequence, launch, number, at, data, key = found.groups()
    return Attempt(
        launch=launch,
        number=int(number),
        sequence=int(sequence),
        time=_parse_time(at),
        digest=data,
        key=key,
    )


def is_withdrawn(description: str) -> bool:
    found = _ATTEMPT.search(description)
    return found is not None and found[1] == "withdrawn"


def claim_in(description: str, id: str) -> Claim | None:
    """Return the claim that a description marks, if any. `id` is that of its schedule."""
    if not (found := _CLAIM.search(description)):
        return None
    return Claim(launch=found[1], owner=found[2], until=_parse_time(found[3]), key=found[4], id=id)


def queue_entry_in(description: str, id: str) -> QueueEntry | None:
    """Return the queue entry that a description marks, if any. `id` is that of its schedule."""
    if not (found := _QUEUE_ENTRY.search(description)):
        return None
    return QueueEntry(
        launch=found[1],
        since=_parse_time(found[2]),
        until=_parse_time(found[3]),
        key=found[4],
        id=id,
    )


def is_ours(description: str) -> bool:
    """Whether any version of this tool, a later one too, wrote the description."""
    return _TOOL in description


def stored_launch_id(launch_id: str) -> str:
    """Return the launch id as markers hold it: itself if short and plain, or else a digest."""
    return launch_id if re.fullmatch(_LAUNCH, launch_id) else "~" + digest(launch_id, 32)


def digest(text: str, length: int = 10) -> str:
    """Return the first `length` hex digits of the text's SHA-256."""
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def overlap_key_digest(key: str) -> str:
    """Return an overlap key as markers hold it. Letter case is ignored.

    If two keys happen to have the same digest, the only harm is that they wait for each other.
    """
    hashed = hashlib.sha256(key.casefold().encode()).digest()
    return base64.b32encode(hashed)[:5].decode().lower()


def _with_overlap_key(marker: str, key: str | None) -> str:
    """Append the overlap key to a marker, if there is one and it fits.

    Only the marker of a withdrawal can be too long for it. A marker without a key conflicts with
    all keys, which is safe.
    """
    keyed = f"{marker} k={key}"
    return keyed if key and len(keyed) <= LIMIT else marker


def _format_time(moment: int) -> str:
    return time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(moment))


def _parse_time(text: str) -> int:
    parts = text[:4], text[4:6], text[6:8], text[9:11], text[11:13], text[13:15]
    return calendar.timegm(tuple(map(int, parts)))
