"""`demo`: real commands against the mock."""

import json
import math
import os
import shlex
import ssl
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click

from ..mock import Fault, MockScheduler, Scenario
from ..model.errors import Failure, Invalid
from ..output.report import Page, Report
from ..output.streams import wait_for_readers, write
from ..settings.values import read_text
from ..text import ref
from ..timing.timer import Interrupted, Timer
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


_say = Report().line


def serve(
    timer: Timer,
    scenario: str | None,
    port: int,
    tls_cert: str | None,
    tls_key: str | None,
    write_key: str | None,
) -> Page:
    try:
        mock = MockScheduler(_scenario(scenario, timer), tls=_tls(tls_cert, tls_key), port=port)
        if write_key:
            _write_key(Path(write_key), mock)
    except OSError as error:
        raise Failure(f"Cannot use {error.filename or f'port {port}'}: {error.strerror}.") from None
    with mock, suppress(Interrupted):
        names = [job.name for job in mock.scenario.jobs]
        run = ["hana-xsa-task", "run", *(names[:1] or ["JOB"]), "--base-url", mock.url]
        run += ["--user", mock.user, "--password-stdin"]
        if mock.scenario.jobs and any(each.data for each in mock.scenario.jobs[0].schedules):
            run += ["--copy-data"]
        run += ["--ca-bundle", tls_cert] if tls_cert else []
        _say(f"URL:      {mock.url}")
        _say(f"User:     {mock.user}")
        _say(f"Password: {mock.password}")
        _say(f"Job user: {mock.scenario.job_user} (for --system application-jobs)")
        _say(f"Client:   {mock.scenario.sap_client} (for --system abap-jobs, in the URL)")
        _say(f"Jobs:     {', '.join(names[:5])}{', ...' * (len(names) > 5)}")
        _say("Run this in another terminal; Ctrl-C stops the mock.")
        _say(f"  echo {shlex.quote(mock.password)}| {shlex.join(run)}")
        timer.sleep(math.inf)
    return Page()


def _write_key(path: Path, mock: MockScheduler) -> None:
    key = mock.service_key()
    if path.exists() and key["uaa"]["clientid"].encode() not in path.read_bytes():
        raise Invalid(write_key=f"{path} exists, and is not a key of the mock")
    path.write_text(json.dumps(key, indent=2), encoding="utf-8")


def _scenario(path: str | None, timer: Timer) -> Scenario | None:
    try:
        return Scenario.parse(read_text("scenario", path, timer)) if path else None
    except ValueError as error:
        raise Invalid(scenario=str(error)) from None


def _tls(certificate: str | None, key: str | None) -> ssl.SSLContext | None:
    if not certificate and not key:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate or "", key, password="")
    except OSError:
        cause = f"must name a PEM certificate, and {ref('tls_key')} its PEM key"
        raise Invalid(tls_cert=cause) from None
    return context
