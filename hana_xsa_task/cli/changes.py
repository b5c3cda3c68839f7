"""`activate`, `prune`, `login` and `logout`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

from .. import upkeep
from ..outcome import Invalid
from ..report import write
from ..schedulers.model import Schedule
from ..transport.connect import account
from ..transport.vault import Vault
from ..values import parse_duration
from .display import bar, is_terminal
from .operating import Desk, Document

_PROGRESS_EVERY = 5
_TIME_TO_UNLOCK = 60


def activate(desk: Desk, *, ids: Sequence[str]) -> Document:
    if not ids:
        raise Invalid(schedule_ids="is required; `hana-xsa-task history` lists a job's schedules")
    editor = upkeep.editor_of(desk.scheduler)
    schedules = upkeep.to_activate(desk.job(), ids)
    for schedule in schedules:
        if schedule.active:
            done = "Already on:"
        elif desk.dry_run:
            done = "Would switch on"
        else:
            editor.switch(schedule, active=True)
            done = "Switched on"
        desk.say(f"{done} schedule {schedule.id} ({schedule.recurrence}).")
    return {"dry_run": desk.dry_run, "activated": [schedule.id for schedule in schedules]}


def prune(desk: Desk, *, older_than: str | None) -> Document:
    age, dry_run = _age(older_than), desk.dry_run
    editor = upkeep.editor_of(desk.scheduler)
    old = upkeep.old_schedules(desk.scheduler, desk.job(), age)
    deleted = []
    try:
        for schedule in _with_progress(desk, old):
            if upkeep.is_prunable(desk.scheduler, schedule, age):
                if not dry_run:
                    editor.delete(schedule)
                deleted.append(schedule)
    except Exception:
        desk.say(f"Stopped after {len(deleted)} of {len(old)} schedules.")
        raise
    if dry_run:
        for schedule in deleted:
            desk.say(f"Would delete schedule {schedule.id} ({schedule.description}).")
    kept = len(old) - len(deleted)
    desk.say(
        f"{'Would delete' if dry_run else 'Deleted'} {len(deleted)} of this tool's schedules."
        + (f" Kept {kept} that ended too recently or with no known result." if kept else "")
    )
    return {"dry_run": dry_run, "deleted": [schedule.id for schedule in deleted], "kept": kept}


def login(desk: Desk) -> Document:
    vault, prompt = _vault(desk), desk.inputs.prompt()
    vault.get()  # Find out that there is no keyring before asking for anything.
    password = desk.fields.password or (prompt and prompt(vault.account))
    if not password:
        raise Invalid(password="is required; type it at a terminal, or use --password-stdin")
    desk.fields = desk.fields.model_copy(update={"password": password})
    next(desk.scheduler.jobs(), None)
    vault.store(password)
    desk.say(f"The password of {vault.account} works, and is now in the keyring.")
    return {"stored": True}


def logout(desk: Desk) -> Document:
    removed = (vault := _vault(desk)).remove()
    desk.say(f"{'Removed the' if removed else 'The keyring has no'} password of {vault.account}.")
    return {"removed": removed}


def _vault(desk: Desk) -> Vault:
    url, user = account(desk.fields, "is required")
    vault = Vault(url, user, desk.inputs.clock)
    if desk.inputs.prompt():
        vault.time_limit = _TIME_TO_UNLOCK
    return vault


def _age(text: str | None) -> float:
    """Whoever types 30 hardly means seconds, and whoever types 6m hardly means minutes."""
    with suppress(ValueError):
        age = parse_duration(text)
        if not age or str(text).strip().lower().endswith(("d", "h", "s")):
            return age
    raise Invalid(older_than="needs a number of days, hours or seconds, as in --older-than 30d")


def _with_progress(desk: Desk, schedules: Sequence[Schedule]) -> Iterator[Schedule]:
    clock, live = desk.inputs.clock, is_terminal() and not desk.fields.as_json
    shown = clock.now()
    for done, schedule in enumerate(schedules):
        if clock.now() - shown >= (0.1 if live else _PROGRESS_EVERY):
            shown, count = clock.now(), f"Checked {done} of {len(schedules)}."
            if live:
                write(sys.stdout, f"{bar(done / len(schedules), 10, rest=True)} {count}\r")
            else:
                desk.scheduler.client.log.info(count)
        yield schedule
    if live:
        write(sys.stdout, " " * 50 + "\r")
