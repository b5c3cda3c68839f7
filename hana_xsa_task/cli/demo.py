"""`demo`: real commands against the mock."""

import os
import shlex
import sys
from typing import NamedTuple

import click

from ..mock import Fault, MockScheduler
from ..output.streams import wait_for_readers, write
from ..timing.timer import Timer
from .display import paint
from .options import squeezed


class Act(NamedTuple):
    title: str
    arguments: str
    exit_code: int
    executions: int
    faults: tuple[Fault, ...] = ()


_CLOSE = """run close_period.xsjob --launch-id march --data '{"period": 3}'"""
_ACTS = [
    Act(
        "A success, with the parameters of the cron schedule that it replaces",
        "run post_ledger.xsjob --deactivate-recurring --copy-data-from 'Every night at two'",
        exit_code=0,
        executions=1,
    ),
    Act("A failure, with its log", _CLOSE, exit_code=1, executions=1),
    Act("The re-run, which starts the job again", _CLOSE, exit_code=0, executions=1),
    Act("One re-run too many, which runs nothing", _CLOSE, exit_code=0, executions=0),
    Act(
        "The reply to the start is lost, and the job still runs once",
        "run post_ledger.xsjob --copy-data",
        exit_code=0,
        executions=1,
        faults=(Fault(on="start", when="after", drop=True),),
    ),
    Act("The morning after: how all jobs stand", "status", exit_code=0, executions=0),
]


def play(program: click.Group, timer: Timer) -> int:
    """0 if every act went as its title says."""
    # The user's own scheduler and proxy have no part in this.
    for name in [name for name in os.environ if squeezed(name).startswith("HANAXSA")]:
        del os.environ[name]
    with MockScheduler() as mock:
        os.environ.update(mock.environment(), no_proxy="*")
        write(sys.stdout, f"A mock scheduler, built from SAP's documentation, is at {mock.url}.\n")
        for number, act in enumerate(_ACTS, 1):
            title = paint(f"=== {number}. {act.title}", "blue")
            write(sys.stdout, f"\n{title}\n$ hana-xsa-task {act.arguments}\n")
            mock.inject(*act.faults)
            before = len(mock.executions)
            name, *arguments = shlex.split(act.arguments)
            with program.commands[name].make_context(name, arguments, obj=timer) as context:
                exit_code = click.Command.invoke(context.command, context)
            executions = len(mock.executions) - before
            write(sys.stdout, f"Executions that the mock counted: {executions}.\n")
            wait_for_readers()
            if (exit_code, executions) != (act.exit_code, act.executions):
                return 1
    return 0
