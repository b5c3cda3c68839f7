"""`activate`, `prune`, `login` and `logout`."""

import sys
from collections.abc import Iterator, Sequence

from .. import upkeep
from ..fields import Fields
from ..outcome import Invalid
from ..report import write
from ..schedulers.model import Schedule
from ..transport.connect import account
from ..transport.vault import OTHER_WAYS, Vault
from ..values import parse_duration
from .display import bar, is_terminal
from .operating import Desk, Document

_PROGRESS_EVERY = 5


def activate(desk: Desk, *, ids: Sequence[str]) -> Document:
    if not ids:
        raise Invalid(schedule_id="is required; `hana-xsa-task history` lists a job's schedules")
    upkeep.editor_of(desk.scheduler)
    activated = []
    for schedule in upkeep.activate(desk.scheduler, desk.job(), [each.strip() for each in ids]):
        done = "Already on:" if schedule.active else "Switched on"
        desk.say(f"{done} schedule {schedule.id} ({schedule.recurrence}).")
        activated.append(schedule.id)
    return {"activated": activated}


def prune(desk: Desk, *, older_than: str | None) -> Document:
    assert isinstance(desk.fields, Fields)
    age, dry_run = _age(older_than), desk.fields.dry_run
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
    url, user = account(desk.fields)
    vault, prompt = Vault(url, user, desk.inputs.clock), desk.inputs.prompt()
    vault.get()  # Find out that there is no keyring before asking for anything.
    password = desk.fields.password or (prompt and prompt(f"{user} at {url}"))
    if not password:
        raise Invalid(password=f"is required; type it at a terminal, or {OTHER_WAYS}")
    desk.fields = desk.fields.model_copy(update={"password": password})
    next(desk.scheduler.jobs(), None)
    vault.store(password)
    desk.say(f"The password of {user} at {url} works, and is now in the keyring.")
    return {"base_url": url, "user": user, "stored": True}


def logout(desk: Desk) -> Document:
    url, user = account(desk.fields)
    removed = Vault(url, user, desk.inputs.clock).remove()
    desk.say(f"{'Removed the' if removed else 'The keyring has no'} password of {user} at {url}.")
    return {"base_url": url, "user": user, "removed": removed}


def _age(text: str | None) -> float:
    if text is None:
        raise Invalid(older_than="is required, as in --older-than 30d")
    try:
        age = parse_duration(text)
    except ValueError as error:
        raise Invalid(older_than=str(error)) from None
    if age and not text.strip()[-1].isalpha():  # Whoever types 30 hardly means seconds.
        raise Invalid(older_than=f"needs a unit, as in {age:g}d for days or {age:g}s for seconds")
    return age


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
