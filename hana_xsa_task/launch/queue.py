"""Waiting for our turn."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_result, wait_random_exponential

from ..timing.timer import Timer
from .journal import Journal

T = TypeVar("T")

_LONGEST_PAUSE = 10


class Wait(NamedTuple):
    """It is not our turn, because of `what`. A new `key` is worth telling the operator of.

    `overtime` is how long it may be waited for when the time for queuing is over.
    """

    what: str
    key: str | None = None
    advice: str = ""
    overtime: float = 0


def take_turns(
    turn: Callable[[], T | Wait], seconds: float, longest: float, timer: Timer, journal: Journal
) -> T | Wait:
    """Repeat `turn` while it says to wait, for `seconds` in all and `longest` at a time."""
    end, told = timer.now() + seconds, set()
    waits: list[Wait] = []
    back_off = wait_random_exponential(0.5, min(max(longest, 1), _LONGEST_PAUSE), min=0.05)

    def note(state: RetryCallState) -> None:
        assert state.outcome
        waits[:] = [wait := state.outcome.result()]
        if wait.key and wait.key not in told:
            told.add(wait.key)
            journal.tell("waiting", f"Waiting for {wait.what}.")

    return Retrying(
        retry=retry_if_result(lambda result: isinstance(result, Wait)),
        after=note,
        wait=lambda state: min(back_off(state), end + waits[0].overtime - timer.now()),
        stop=lambda _: timer.now() >= end + waits[0].overtime,
        sleep=lambda pause: journal.sleep(pause, f"waiting for {waits[0].what}"),
        retry_error_callback=lambda _: waits[0],
    )(turn)
