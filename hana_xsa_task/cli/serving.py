"""`mock`: the mock scheduler as a process of its own."""

import json
import math
import shlex
import ssl
from contextlib import suppress
from pathlib import Path

from ..clock import Clock, Interrupted
from ..files import read_text
from ..mock import MockScheduler, Scenario
from ..outcome import Invalid
from ..report import Report
from ..text import labelled, ref
from .options import refuse_repeats, usual_labels

_say = Report().line


def serve(
    clock: Clock,
    scenario: str | None,
    port: int,
    tls_cert: str | None,
    tls_key: str | None,
    write_key: str | None,
) -> int:
    try:
        refuse_repeats()
        mock = MockScheduler(_scenario(scenario, clock), tls=_tls(tls_cert, tls_key), port=port)
        if write_key:
            _write_key(Path(write_key), mock)
    except Invalid as error:
        Report().diagnostic(labelled(error.explain(), usual_labels()))
        return 20
    except OSError as error:
        Report().diagnostic(f"Cannot use {error.filename or f'port {port}'}: {error.strerror}.")
        return 1
    with mock, suppress(Interrupted):
        names = [job.name for job in mock.scenario.jobs]
        run = ["hana-xsa-task", "run", *(names[:1] or ["JOB"]), "--base-url", mock.url]
        run += ["--user", mock.user, "--password-stdin"]
        run += ["--ca-bundle", tls_cert] if tls_cert else []
        _say(f"URL:      {mock.url}")
        _say(f"User:     {mock.user}")
        _say(f"Password: {mock.password}")
        _say(f"Job user: {mock.scenario.job_user} (for --system application-jobs)")
        _say(f"Jobs:     {', '.join(names[:5])}{', ...' * (len(names) > 5)}")
        _say("Run this in another terminal; Ctrl-C stops the mock.")
        _say(f"  echo {shlex.quote(mock.password)}| {shlex.join(run)}")
        clock.sleep(math.inf)
    return 0


def _write_key(path: Path, mock: MockScheduler) -> None:
    key = mock.service_key()
    if path.exists() and key["uaa"]["clientid"].encode() not in path.read_bytes():
        raise Invalid(write_key=f"{path} exists, and is not a key of the mock")
    path.write_text(json.dumps(key, indent=2), encoding="utf-8")


def _scenario(path: str | None, clock: Clock) -> Scenario | None:
    try:
        return Scenario.parse(read_text("scenario", path, clock)) if path else None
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
