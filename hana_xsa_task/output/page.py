"""What an operation prints: lines for people, or one document for programs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Page:
    """`lines` may be lazy, so that nobody lays out a table that is not shown."""

    exit_code: int = 0
    status_description: str = ""
    document: dict[str, Any] = field(default_factory=dict)
    lines: Iterable[str] = ()
