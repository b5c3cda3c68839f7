"""What the operator's commands share: a connection, safe output, and exit 0, 1 or 20."""

import json
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from .. import diagnostics
from ..clock import Interrupted
from ..fields import Connection, Fields
from ..outcome import Invalid
from ..redaction import Secrets
from ..report import Report, write
from ..schedulers import scheduler_for
from ..schedulers.model import Job, Scheduler
from ..text import labelled, printable
from ..transport.connect import connect
from ..transport.failures import Failure
from .options import Inputs

Document = dict[str, Any]


class Desk:
    """The fields of one command, its scheduler, and its ways of printing."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.secrets = Secrets()

    @cached_property
    def fields(self) -> Connection:
        return self.inputs.fields(Fields if "job_name" in self.inputs.names else Connection)

    @cached_property
    def scheduler(self) -> Scheduler:
        caller, log = self.inputs.caller, diagnostics.logger(self.secrets)

        def warn(message: str) -> None:
            log.warning(labelled(message, caller.labels))

        client = connect(self.fields, self.inputs.clock, self.secrets, caller, warn)
        return scheduler_for(self.fields, client)

    @property
    def dry_run(self) -> bool:
        return isinstance(self.fields, Fields) and self.fields.dry_run

    def job(self) -> Job:
        assert isinstance(self.fields, Fields)
        return self.scheduler.job(self.fields.job_name)

    def say(self, text: str) -> None:
        """Print a line, unless the output is to be JSON."""
        if not self.fields.as_json:
            Report().line(self.secrets.hide(text))

    def table(self, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        if self.fields.as_json:
            return
        cells = [
            [printable(self.secrets.hide(str(cell or ""))).expandtabs(1) for cell in row]
            for row in [header, *rows]
        ]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        widths[-1] = 0
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
        write(sys.stdout, "\n".join(lines) + "\n")

    def print_json(self, document: Document) -> None:
        write(sys.stdout, json.dumps(self.secrets.hide_in(document)) + "\n")


def operate(inputs: Inputs, action: Callable[[Desk], Document]) -> int:
    """Carry out `action`, which prints its lines and returns what `--json` is to show instead."""
    desk = Desk(inputs)
    try:
        with diagnostics.shown(desk.fields.log_level, Report().diagnostic):
            document = action(desk)
    except Invalid as error:
        code, message = 20, error.explain()
    except Failure as failure:
        code, message = 1, failure.explain()
    except Interrupted:
        code, message = 1, "Interrupted. It is safe to repeat the command."
    else:
        if desk.fields.as_json:
            desk.print_json({"exit_code": 0, **document})
        return 0
    message = labelled(message, inputs.caller.labels)
    if inputs.wants_json:
        desk.print_json({"exit_code": code, "status_description": message})
    else:
        Report().diagnostic(desk.secrets.hide(message))
    return code
