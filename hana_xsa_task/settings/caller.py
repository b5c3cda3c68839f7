"""What the program around a launch adds to its fields."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from ..timing.timer import Cancel

Prompt = Callable[[str], str]
"""Asks a person for the password of the account that it is given."""


@dataclass(frozen=True, kw_only=True)
class Caller:
    """The command line, a template or, with these defaults, a Python program."""

    labels: Mapping[str, str] = field(default_factory=dict)
    """What its user calls each field."""
    cancel: Cancel = field(default_factory=Cancel)
    prompt: Prompt | None = None
    unfinished: str | None = None
    """The schedule id of an earlier try whose end the caller never saw.

    If the scheduler no longer lists it, the launch starts nothing unless it is told to run again.
    """
    may_abort: bool = True
    """Whether a cancel may abort a job that is running."""
    inherited: Collection[str] = ()
    """The fields that came from the environment, and so may be meant for another system."""
