"""`run` and `watch`: from the command line to an exit code."""

from collections.abc import Callable
from dataclasses import replace

from .. import diagnostics
from ..api import Launch
from ..clock import Interrupted
from ..fields import Fields
from ..outcome import Invalid, Result, refusal
from .display import report_for
from .options import Inputs


def from_command_line(inputs: Inputs, act: Callable[[Launch], Result]) -> int:
    try:
        fields = inputs.fields(Fields)
    except (Invalid, Interrupted) as error:
        result = replace(
            refusal(error, inputs.caller.labels), job_name=inputs.values.get("job_name")
        )
        with report_for(as_json=inputs.wants_json) as report:
            report.result(result)
        return result.exit_code
    with (
        report_for(as_json=fields.as_json) as report,
        diagnostics.shown(fields.log_level, report.diagnostic),
    ):
        launch = Launch(
            fields,
            on_event=report.event,
            clock=inputs.clock,
            caller=inputs.caller,
        )
        result = act(launch)
        report.result(result)
    return result.exit_code
