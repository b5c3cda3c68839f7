"""The operator's commands: each calls its operation, and lays the result out."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..execute import execute, refused_operation
from ..model.errors import Invalid
from ..operations.session import Session
from ..output import tables
from ..output.diagnostics import Log
from ..output.page import Page
from ..output.report import Report
from ..output.streams import write
from ..output.text import bar
from ..settings.fields import Connection, Fields, Model
from ..transport.connect import account
from ..transport.vault import Vault
from .display import JsonReport, is_terminal
from .options import Inputs

_PROGRESS_EVERY = 5
_TIME_TO_UNLOCK = 60


def jobs(inputs: Inputs, schedules: bool) -> int:
    def act(session: Session, _: Connection) -> Page:
        return tables.jobs(session.jobs(schedules=schedules), schedules=schedules)

    return _in_session(inputs, Connection, act)


def history(inputs: Inputs, limit: str) -> int:
    def act(session: Session, fields: Fields) -> Page:
        return tables.history(session.history(fields.job_name, limit=limit))

    return _in_session(inputs, Fields, act)


def activate(inputs: Inputs, ids: Sequence[str]) -> int:
    def act(session: Session, fields: Fields) -> Page:
        return tables.activation(session.activate(fields.job_name, ids, dry_run=fields.dry_run))

    return _in_session(inputs, Fields, act)


def prune(inputs: Inputs, older_than: str | None) -> int:
    def act(session: Session, fields: Fields) -> Page:
        with _progress(inputs) as show:
            done = session.prune(
                fields.job_name, older_than=older_than, dry_run=fields.dry_run, on_progress=show
            )
        return tables.pruning(done)

    return _in_session(inputs, Fields, act)


def login(inputs: Inputs) -> int:
    def act(fields: Connection) -> Page:
        vault, prompt = _vault(inputs, fields), inputs.caller.prompt
        vault.get()  # Find out that there is no keyring before asking for anything.
        password = fields.password or (prompt and prompt(vault.account))
        if not password:
            raise Invalid(password="is required; type it at a terminal, or use --password-stdin")
        fields = fields.model_copy(update={"password": password})
        with Session(fields, inputs.caller, inputs.timer.clock) as session:
            session.jobs()
        vault.store(password)
        line = f"The password of {vault.account} works, and is now in the keyring."
        return Page(document={"stored": True}, lines=[line])

    return operate(inputs, Connection, act)


def logout(inputs: Inputs) -> int:
    def act(fields: Connection) -> Page:
        removed = (vault := _vault(inputs, fields)).remove()
        line = f"{'Removed the' if removed else 'The keyring has no'} password of {vault.account}."
        return Page(document={"removed": removed}, lines=[line])

    return operate(inputs, Connection, act)


def operate(inputs: Inputs, model: type[Model], act: Callable[[Model], Page]) -> int:
    report = JsonReport() if inputs.wants_json else Report()
    page = execute(lambda: inputs.fields(model), act, refused_operation, inputs.caller, report)
    return page.exit_code


def _in_session(inputs: Inputs, model: type[Model], act: Callable[[Session, Model], Page]) -> int:
    def connected(fields: Model) -> Page:
        with Session(fields, inputs.caller, inputs.timer.clock) as session:
            return act(session, fields)

    return operate(inputs, model, connected)


def _vault(inputs: Inputs, fields: Connection) -> Vault:
    vault = Vault(*account(fields, "is required"), inputs.timer)
    if inputs.caller.prompt:
        vault.time_limit = _TIME_TO_UNLOCK
    return vault


@contextmanager
def _progress(inputs: Inputs) -> Iterator[Callable[[int, int], None]]:
    live, log = is_terminal() and not inputs.wants_json, Log({})
    shown = inputs.timer.now()

    def show(done: int, total: int) -> None:
        nonlocal shown
        if inputs.timer.now() - shown >= (0.1 if live else _PROGRESS_EVERY):
            shown, count = inputs.timer.now(), f"Checked {done} of {total}."
            if live:
                write(sys.stdout, f"{bar(done / total, 10, rest=True)} {count}\r")
            else:
                log.info(count)

    yield show
    if live:
        write(sys.stdout, " " * 50 + "\r")
