"""What SAP has to say of a run that has ended: its log, steps, children and, if asked, lists."""

from collections.abc import Iterator
from dataclasses import replace

from ...model.errors import Failure
from ...model.result import LogLine
from ...model.runs import Run
from ...text import span, stamp
from ...timing.timer import Overdue
from ...transport.client import Client
from .children import Family
from .jsonrpc import Call
from .reader import Reader, Step, Stored, moment, with_status
from .xbp import Answer, Xbp, call, text

SPOOL_LIMIT = 1_000_000
_SPOOL_TIMEOUT = 10
_MOST_CHILD_LOGS = 5
_ERROR_TYPES = ("E", "A")
_JOB_CANCELLED = "00/518"
_NO_SPOOL = "XM/063"


class Logs:
    def __init__(self, client: Client, xbp: Xbp, reader: Reader, *, spool: bool) -> None:
        self._client = client
        self._xbp = xbp
        self._reader = reader
        self._spool = spool

    def added_to(self, run: Run, family: Family | None) -> Run:
        children = family.descendants if family else {}
        failed = [id for id, status in children.items() if status == "A"][:_MOST_CHILD_LOGS]

        def parse(definition: Answer, *logs: Answer) -> tuple[Stored, dict[str, list[LogLine]]]:
            stored = self._reader.definition(definition)
            return stored, dict(zip([run.id, *failed], map(self._lines, logs), strict=True))

        asked = [call("JOB_DEFINITION_GET", run.id), *map(_log, [run.id, *failed])]
        (head, steps, _), logs = self._xbp.ask(asked, parse)
        lines = [*logs[run.id], *self._steps(run.id, steps)]
        for id, status in children.items():
            words = with_status(run, status).detail if status else "gone"
            lines += [LogLine(type="CHILD", text=f"{id}: {status} / {words}"), *logs.get(id, ())]
        if not self._reader.records_children:
            lines.append(
                LogLine(text="(This system does not record child jobs, so none was followed.)")
            )
        errors = [line for line in lines if line.type in _ERROR_TYPES]
        causes = [line.text for line in errors if line.code != _JOB_CANCELLED][-3:]
        dumps = [line.text for line in lines if line.type == "DUMP"][:1]
        return replace(
            head.dated(run),
            log=(*lines, *(self._lists(run.id, len(steps)) if self._spool else ())),
            error="; ".join(cause.rstrip(".") for cause in causes + dumps),
            errors_logged=len(errors),
        )

    def _lines(self, answer: Answer) -> list[LogLine]:
        if answer.refusal:
            return [LogLine(text=f"(The job log cannot be read: {answer.refusal.what})")]
        lines = []
        for row in answer["JOB_PROTOCOL_NEW"]:
            time = stamp(moment(row["ENTERDATE"], row["ENTERTIME"], self._reader.utc_offset))
            code = f"{text(row['MSGID'])}/{text(row['MSGNO']):0>3}"
            kind, words = text(row["MSGTYPE"]) or None, str(row["TEXT"]).rstrip()
            lines.append(LogLine(time=time, type=kind, code=code, text=words))
            if dump := " ".join(text(row.get("RABAXKEY")).split()):
                lines.append(LogLine(time=time, type="DUMP", text=f"Short dump {dump}, in ST22"))
        return lines

    def _steps(self, id: str, steps: list[Step]) -> list[LogLine]:
        def line(number: int, step: Step, answer: Answer) -> LogLine:
            variant = f", variant {step.variant}" if step.variant and step.is_abap else ""
            words = f"Step {number}: {step.program}{variant}, as {step.user}"
            if not answer.refusal:  # Most programs set no return code.
                code = f"{text(answer['APP_RC'])} {text(answer['APP_RC_DESCR'])}"
                words += f", return code {code.strip()}"
            return LogLine(type="STEP", text=words)

        numbers = range(1, len(steps) + 1)
        asked = [call("GET_APPLICATION_RC", id, STEPCOUNT=number) for number in numbers]
        return (
            self._xbp.ask(asked, lambda *codes: list(map(line, numbers, steps, codes)))
            if steps
            else []
        )

    def _lists(self, id: str, steps: int) -> Iterator[LogLine]:
        """One request for each, so that none is fetched once the limit is reached."""

        def parse(answer: Answer) -> str:
            if answer.refusal and answer.refusal.code == _NO_SPOOL:
                return ""
            return "\n".join(str(row["LINE"]).rstrip() for row in answer["SPOOL_LIST"])

        room, timer = SPOOL_LIMIT, self._client.timer
        end = timer.now() + _SPOOL_TIMEOUT
        for number in range(1, steps + 1):
            head = f"The list of step {number}"
            try:
                with timer.at_most(end - timer.now()):
                    whole = self._xbp.ask(
                        [call("JOB_SPOOLLIST_READ", id, STEP_NUMBER=number)], parse
                    )
            except (Failure, Overdue) as trouble:
                why = trouble.what if isinstance(trouble, Failure) else trouble.cause
                why = why or f"The lists took over {span(_SPOOL_TIMEOUT)}."
                yield LogLine(type="SPOOL", text=f"{head} cannot be read. {why}")
                continue
            whole = self._client.secrets.hide(whole)  # Half a secret would not be recognised.
            yield from [LogLine(type="SPOOL", text=f"{head}:\n{whole[:room]}")] if whole else []
            if (room := room - len(whole)) < 0:
                yield LogLine(text=f"(Lists end after {SPOOL_LIMIT:,} characters. See SP01.)")
                return


def _log(id: str) -> Call:
    return call("JOB_JOBLOG_READ", id, PROT_NEW="X", LINES=0, DIRECTION="B")
