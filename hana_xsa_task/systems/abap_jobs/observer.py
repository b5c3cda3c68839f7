"""What `check` tries on this system alone: above all the transport, which is our inference."""

from collections.abc import Iterator
from typing import Any

from ...model.errors import Failure
from ...model.scheduler import Finding
from ...transport.client import Client
from ...transport.wire import Reply
from ..observer import Observer
from .jsonrpc import NOT_ALLOWED, PATH
from .reader import NOBODY, SYSTEM_INFO, Reader
from .xbp import ALREADY_LOGGED_ON, LOGOFF, LOGON, NOT_LOGGED_ON, Answer, Xbp, call, key

_READS = [
    "JOB_COUNT", "JOBLIST_STATUS_GET", "JOB_DEFINITION_GET", "JOB_CHILDREN_GET", "JOB_JOBLOG_READ",
    "JOB_SPOOLLIST_READ", "GET_APPLICATION_RC", "READ_SELSCREEN", "VARIANT_INFO_GET",
    "NEW_FUNC_CHECK",
]  # fmt: skip
_WRITES = [
    "JOB_OPEN", "JOB_COPY", "JOB_ADD_ABAP_STEP", "JOB_ABAP_STEP_MODIFY", "JOB_CLOSE",
    "JOB_START_ASAP", "JOB_STATUS_CHECK", "DESCHEDULE_JOB", "JOB_ABORT", "JOB_DELETE",
]  # fmt: skip


class AbapJobsObserver(Observer):
    unknown_id = f"{NOBODY}/00000000"

    def __init__(self, client: Client, xbp: Xbp, reader: Reader) -> None:
        super().__init__(client)
        self._xbp = xbp
        self._reader = reader

    def findings(self, *, write: bool) -> Iterator[Finding]:
        look = call("JOB_COUNT", JOBNAME=NOBODY)
        try:
            logon, within, _, after = self._xbp.bare([LOGON, look, LOGOFF, look], _refusals)
        except Failure as failure:
            is_off = failure.status in (403, 404)
            detail = f"The service node {PATH} is not active in SICF, or not open to this user."
            yield Finding(
                "service_node",
                False if is_off else None,
                detail if is_off else "It gave no usable reply.",
            )
            return
        yield Finding("service_node", True, f"{PATH} answers a batch.")
        is_checked = after in NOT_LOGGED_ON
        if logon not in ("", ALREADY_LOGGED_ON):
            needs = "S_RFC for SXMI" if logon == NOT_ALLOWED else "S_XMI_PROD"
            yield Finding("xmi_logon", False, f"It is refused ({logon}). The user needs {needs}.")
        elif within in NOT_LOGGED_ON:
            detail = "It does not hold for a batch. This tool cannot drive this system."
            yield Finding("xmi_logon", False, detail)
        elif within == NOT_ALLOWED:
            yield Finding("xmi_logon", None, "No call could be made to try it.")
            yield self._authorisations(_READS + _WRITES * write)
        else:
            proof = "A call works after it, and not after the logoff."
            detail = (
                f"It holds for a batch. {proof}" if is_checked else "Calls work with it or without."
            )
            yield Finding("xmi_logon", True, detail)
            yield self._authorisations(_READS + _WRITES * write)
            yield self._children()
            self.quirks["empty_listing"] = "error" if within.startswith("XM/") else "clean"
            self.quirks |= {} if is_checked else {"xmi_logon": "unchecked"}

    def _authorisations(self, modules: list[str]) -> Finding:
        """Each module is asked about a job that does not exist, and JOB_OPEN is given no name."""
        source = key(self.unknown_id, "SOURCE_")
        calls = [
            call(module, None if module == "JOB_OPEN" else self.unknown_id, **source)
            for module in modules
        ]
        calls += [call("REPORT_SEARCH", REPORT=NOBODY, COUNT=1), SYSTEM_INFO]
        calls += [call("JOB_SELECT", JOB_SELECT_PARAM={"JOBNAME": NOBODY})]
        try:
            codes = self._xbp.ask(calls, _refusals)
        except Failure as failure:
            detail = f"A batch of all modules failed (status {failure.status}). Check SLDW."
            return Finding("authorisations", False, detail)
        if missing := [
            each.module for each, code in zip(calls, codes, strict=True) if code == NOT_ALLOWED
        ]:
            detail = f"These are missing, or need S_RFC or a place in SLDW: {', '.join(missing)}."
            return Finding("authorisations", False, detail)
        rest = "Only --run shows whether the user may release a job."
        return Finding(
            "authorisations",
            True,
            f"The {len(calls)} modules that were tried can be called. {rest}",
        )

    def _children(self) -> Finding:
        self.quirks["records_children"] = self._reader.records_children
        if self._reader.records_children:
            return Finding("children", True, "Child jobs are recorded.")
        detail = "Child jobs are not recorded, so none is waited for. INITXBP2 switches that on."
        return Finding("children", None, detail)

    def _see(self, path: str, reply: Reply, document: Any) -> None:
        if "CATALOGSERVICE" in path:
            self.quirks["token_from"] = "catalog"
        elif isinstance(document, dict) and "ENDPOINT" in document["result"]:
            self.quirks["token_from"] = "header" if "x-csrf-token" in reply.headers else "result"


def _refusals(*answers: Answer) -> list[str]:
    return [answer.refusal.code if answer.refusal else "" for answer in answers]
