"""What an operation prints: lines for people, or one document for programs."""

import json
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

    def to_json(self) -> str:
        head = {"status_description": self.status_description} if self.exit_code else {}
        return json.dumps({"exit_code": self.exit_code, **head, **self.document}, default=vars)
