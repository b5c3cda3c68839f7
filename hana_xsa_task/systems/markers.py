"""The marks that we leave in a schedule's description. They are our only memory.

    hana-xsa-task/1 run 57 id=close-2031-03 try=2 at=20310304T050607Z data=3f2a9c1b7e
    hana-xsa-task/1 withdrawn 57 id=close-2031-03 try=2 at=20310304T050607Z data=3f2a9c1b7e
    hana-xsa-task/1 claim id=close-2031-03 by=9c1b7e3f2a4d until=20310304T050838Z
    hana-xsa-task/1 place id=close-2031-03 at=20310304T050607Z until=20310304T050838Z

Each may end in ` k=` and five characters of an overlap key's digest. Release 1.0.0 passes over
that, and takes a place for somebody's inactive schedule.

This is a stored format: every later release must read version 1 as it is written here.
"""

import base64
import calendar
import hashlib
import re
import time

from ..model.runs import Attempt, Claim, QueueEntry

LIMIT = 120
"""The longest description that every system stores."""
_TOOL = "hana-xsa-task/"
_KEY = r"[A-Za-z0-9_.:+@~-]{1,36}"
_TIME = r"[1-9]\d{3}(?:0[1-9]|1[0-2])\d\dT\d{6}Z"
_OVERLAP_KEY = r"(?: k=([a-z2-7]{5})\b)?"
_ATTEMPT = re.compile(
    rf"{_TOOL}1 (run|withdrawn) (\d{{1,9}}) id=({_KEY}) try=(\d{{1,9}}) at=({_TIME}) data=(\w+)"
    + _OVERLAP_KEY
)
_CLAIM = re.compile(rf"{_TOOL}1 claim id=({_KEY}) by=(\w+) until=({_TIME}){_OVERLAP_KEY}")
_PLACE = re.compile(rf"{_TOOL}1 place id=({_KEY}) at=({_TIME}) until=({_TIME}){_OVERLAP_KEY}")


def of_attempt(attempt: Attempt, *, withdrawn: bool = False) -> str:
    return _keyed(
        f"{_TOOL}1 {'withdrawn' if withdrawn else 'run'} {attempt.sequence} id={attempt.launch} "
        f"try={attempt.number} at={_write(attempt.time)} data={attempt.digest}",
        attempt.key,
    )


def of_claim(claim: Claim) -> str:
    until = _write(claim.until)
    return _keyed(f"{_TOOL}1 claim id={claim.launch} by={claim.owner} until={until}", claim.key)


def of_queue_entry(place: QueueEntry) -> str:
    times = f"at={_write(place.since)} until={_write(place.until)}"
    return _keyed(f"{_TOOL}1 place id={place.launch} {times}", place.key)


def attempt_in(description: str) -> Attempt | None:
    """Like `claim_in`, it finds the marker also if somebody has added a remark."""
    if not (found := _ATTEMPT.search(description)):
        return None
    _, sequence, launch, number, at, data, key = found.groups()
    return Attempt(
        launch=launch,
        number=int(number),
        sequence=int(sequence),
        time=_read(at),
        digest=data,
        key=key,
    )


def is_withdrawn(description: str) -> bool:
    return bool((found := _ATTEMPT.search(description)) and found[1] == "withdrawn")


def claim_in(description: str, id: str) -> Claim | None:
    if not (found := _CLAIM.search(description)):
        return None
    return Claim(launch=found[1], owner=found[2], until=_read(found[3]), key=found[4], id=id)


def queue_entry_in(description: str, id: str) -> QueueEntry | None:
    if not (found := _PLACE.search(description)):
        return None
    return QueueEntry(
        launch=found[1], since=_read(found[2]), until=_read(found[3]), key=found[4], id=id
    )


def is_ours(description: str) -> bool:
    """Whether any release of this tool, a later one too, wrote the description."""
    return _TOOL in description


def launch_key(launch_id: str) -> str:
    """The launch id as markers hold it: itself if it is short and plain, else a digest."""
    return launch_id if re.fullmatch(_KEY, launch_id) else "~" + digest(launch_id, 32)


def digest(text: str, length: int = 10) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def key_digest(key: str) -> str:
    """Two keys with one digest only wait for each other, and so do EMEA and emea."""
    return base64.b32encode(hashlib.sha256(key.casefold().encode()).digest())[:5].decode().lower()


def _keyed(marker: str, key: str | None) -> str:
    """Only a withdrawal can be too long for its key. Without it, it conflicts with all."""
    keyed = f"{marker} k={key}"
    return keyed if key and len(keyed) <= LIMIT else marker


def _write(moment: int) -> str:
    return time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(moment))


def _read(text: str) -> int:
    parts = text[:4], text[4:6], text[6:8], text[9:11], text[11:13], text[13:15]
    return calendar.timegm(tuple(map(int, parts)))
