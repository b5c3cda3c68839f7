"""The extension's actions other than a run, for users who have no command on their agents."""

from collections.abc import Mapping
from typing import Any

from ..execute import execute, refused_operation
from ..model.errors import Invalid
from ..operations.fields import OperatorFields
from ..operations.session import Session
from ..output import pages
from ..output.page import Page
from ..output.report import Report
from ..settings.caller import Caller
from ..settings.kinds import Switch, Text
from ..timing.timer import Cancel
from . import form


class ActionFields(OperatorFields):
    """The commands' own options, which the form takes in Options."""

    since: Text = "24h"
    older_than: Text | None = None
    all: Switch = False
    write: Switch = False


_OWN = ActionFields.model_fields.keys() - OperatorFields.model_fields.keys()
_LABELS = form.LABELS | {name: f"{name} in Options" for name in _OWN}


def perform(action: str, sent: Mapping[str, Any], cancel: Cancel) -> Page:
    caller = Caller(labels=_LABELS, cancel=cancel)

    def act(fields: ActionFields) -> Page:
        with Session(fields, caller) as session:
            return _page(action, session, fields)

    return execute(lambda: form.read(sent, ActionFields), act, refused_operation, caller, Report())


def _page(action: str, session: Session, fields: ActionFields) -> Page:
    job = fields.job_name
    match action:
        case "check":
            return pages.check(session.check(job, write=fields.write))
        case "status":
            return pages.status(session.status(*filter(None, [job]), since=fields.since))
        case "prune":
            return pages.pruning(session.prune(job, all=fields.all, older_than=fields.older_than))
    raise Invalid(action=f"must be one of {', '.join(form.ACTIONS)}")
