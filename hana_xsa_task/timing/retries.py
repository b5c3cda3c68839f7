"""Trying again with back-off: through an outage, or until something shows."""

from collections.abc import Callable
from typing import NoReturn, TypeVar

from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    wait_exponential,
    wait_random,
)

from ..diagnostics import Log
from ..model.errors import Outage, Unavailable
from ..text import span
from .timer import Interrupted, Timer

T = TypeVar("T")

_AFTER_A_FAILURE = wait_exponential(multiplier=0.5, max=15) + wait_random(0, 1)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10


def with_retries(work: Callable[[], T], timeout: Callable[[], float], timer: Timer, log: Log) -> T:
    """Repeat `work` while it raises Unavailable, and raise Outage after `timeout()` seconds."""
    began, last_failure = timer.now(), ""

    def left() -> float:
        return began + timeout() - timer.now()

    def warn(state: RetryCallState) -> None:
        nonlocal last_failure
        last_failure = _failure(state).what
        log.warning(last_failure, next_try_in=span(state.upcoming_sleep))

    def give_up(state: RetryCallState) -> NoReturn:
        failure, tried = _failure(state), span(timer.now() - began)
        outage = Outage(
            f"{failure.what} Tried for {tried}.", failure.advice, may_have_taken_effect=True
        )
        outage.status, outage.retry_after = failure.status, failure.retry_after
        raise outage

    retrying = Retrying(
        retry=retry_if_exception_type(Unavailable),
        wait=lambda state: max(min(_AFTER_A_FAILURE(state), left()), _failure(state).retry_after),
        stop=lambda state: left() <= 0 or left() < _failure(state).retry_after,
        before_sleep=warn,
        sleep=timer.sleep,
        retry_error_callback=give_up,
    )
    try:
        return retrying(work)
    except Interrupted as interrupted:
        interrupted.cause = interrupted.cause or last_failure
        raise


def until_found(search: Callable[[], T | None], seconds: float, timer: Timer) -> T | None:
    """Call `search` at growing intervals until it finds something, at last after `seconds`."""
    end, pause = timer.now() + seconds, _FIRST_PAUSE
    while not (found := search()):
        if timer.now() >= end:
            return None
        timer.sleep(min(pause, end - timer.now()))
        pause = min(2 * pause, _LONGEST_PAUSE)
    return found


def _failure(state: RetryCallState) -> Unavailable:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, Unavailable)
    return error
