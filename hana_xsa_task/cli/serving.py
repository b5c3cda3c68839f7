"""`mock`: the mock scheduler as a process of its own."""

import json
import math
import shlex
import ssl
from contextlib import suppress
from pathlib import Path

from ..mock import MockScheduler, Scenario
from ..model.errors import Failure, Invalid
from ..output.page import Page
from ..output.report import Report
from ..output.text import ref
from ..settings.files import read_text
from ..timing.timer import Interrupted, Timer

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
