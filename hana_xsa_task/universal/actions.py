"""This module has the extension's actions check, status and prune.

They are for users who do not have the command on their agents.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ..execute import Connect, execute_operation
from ..model.errors import Invalid
from ..operations.session import Session
from ..output import pages
from ..output.report import Page, Report
from ..settings.fields import Caller, OperatorFields
from ..settings.kinds import File, Switch, Text
from ..timing.timer import Cancel
from . import form


class ActionFields(OperatorFields):
    """These fields add the commands' own options, which the form takes in Options."""

    since: Text = "24h"
    expect: Text | None = None
    ignore: Text | None = None
    """Job names, with commas between them."""
    from_file: File = None
    same_system: Switch = False
    older_than: Text | None = None
    all: Switch = False
    write: Switch = False


_ACTION_OPTIONS = ActionFields.model_fields.keys() - OperatorFields.model_fields.keys()
_LABELS = form.LABELS | {name: f"{name} in Options" for name in _ACTION_OPTIONS}


def perform(action: str, sent: Mapping[str, Any], cancel: Cancel) -> Page:
    """Carry out an action with the form that the agent has `sent`. Print and return its page."""
    caller = Caller(labels=_LABELS, cancel=cancel)

    def act(fields: ActionFields, connect: Connect) -> Page:
        with connect(fields) as session:
            return _page(action, session, fields)

    read = partial(form.read, sent, ActionFields)
    return execute_operation(read, act, caller, Report(), anonymous_json=action == "check")


def _page(action: str, session: Session, fields: ActionFields) -> Page:
    """Call the action's operation, and return its page."""
    job = fields.job_name
    match action:
        case "check":
            return pages.check(session.check(job, write=fields.write))
        case "status":
            found = session.status(
                *filter(None, [job]),
                since=fields.since,
                expect=fields.expect,
                ignore=fields.ignore.split(",") if fields.ignore else (),
                from_file=fields.from_file,
                same_system=fields.same_system,
            )
            return pages.status(found)
        case "prune":
            return pages.pruning(session.prune(job, all=fields.all, older_than=fields.older_than))
    raise Invalid(action=f"must be one of {', '.join(form.ACTIONS)}")
