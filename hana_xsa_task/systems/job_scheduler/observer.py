"""The Job Scheduler's quirks, as its replies show them."""

import re
from typing import Any

from ...model.runs import Snapshot
from ...transport.client import Client
from ...transport.replies import http_date, wants_token
from ...transport.wire import Reply
from .. import markers
from ..observer import Observer
from .replies import moment


class JobSchedulerObserver(Observer):
    unknown_id = "00000000-0000-4000-8000-000000000000"

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._date = 0.0
        self._last_without_a_run: dict[str, float] = {}

    def probe(self, snapshot: Snapshot) -> None:
        page = self._client.ask("GET", "/scheduler/jobs?page_size=1&offset=0", dict)
        if len(page.get("results", ())) > 1 or (page.get("total") or 0) > 1:
            self.quirks["paging"] = len(page["results"]) == 1

    def _see(self, path: str, reply: Reply, document: Any) -> None:
        self._date = http_date(reply.headers.get("date")) or 0
        if wants_token(reply):
            self.quirks["csrf"] = True
        if reply.status == 201:
            self.quirks.setdefault("csrf", False)
        if "?name=" in path and reply.status == 200:
            self.quirks["job_by_name"] = "page" if "results" in document else "bare"
            [job] = document.get("results", [document])
            self._see_listing(job["schedules"])
        elif "scheduleId" in document:
            self._see_schedule(document)
            if "displayLogs" in path:
                self._see_logs(document)

    def _see_listing(self, schedules: list[Any]) -> None:
        for schedule in schedules:
            self._see_schedule(schedule)
        descriptions = [each.get("description") or "" for each in schedules]
        order = [mark.sequence for text in descriptions if (mark := markers.attempt_in(text))]
        if len(set(order)) > 1:
            self.quirks["schedule_order"] = "oldest" if order[0] < order[-1] else "newest"
        elif len(descriptions) > 1:  # The claim of the check is the newest.
            for text, way in ((descriptions[0], "newest"), (descriptions[-1], "oldest")):
                if " claim id=check-" in text:
                    self.quirks["schedule_order"] = way

    def _see_schedule(self, schedule: Any) -> None:
        self.quirks["modified_at"] = bool(changed := moment(schedule.get("modifiedAt")))
        if changed and self._date:
            self.stamps_ahead = max(self.stamps_ahead, changed - self._date)
        if data := schedule.get("data"):
            self.quirks["data_as"] = "string" if isinstance(data, str) else "object"
        if markers.attempt_in(schedule.get("description") or ""):
            self.quirks["time_as"] = "now" if schedule.get("time") == "now" else "timestamp"
        self._see_time(schedule.get("nextRunAt") or schedule.get("modifiedAt"))

    def _see_logs(self, schedule: Any) -> None:
        logs, id = schedule.get("logs") or [], schedule["scheduleId"]
        begun = [run for run in logs if run["runStatus"] != "SCHEDULED"]
        starts = [start for run in begun if (start := moment(run.get("executionTimestamp")))]
        if len(set(starts)) > 1:
            self.quirks["log_order"] = "oldest" if starts[0] < starts[-1] else "newest"
        for run in begun:
            self._see_time(run.get("executionTimestamp"))
            if text := run.get("runText"):
                self.quirks["run_text"] = "events" if re.match(r"\[\s*\{", text) else "plain"
        if not schedule.get("time"):
            return
        if begun:
            self.quirks["extra_run"] = len(logs) > len(begun)
            if begun[0]["runStatus"] == "RUNNING":
                self.quirks["inactive_at"] = "end" if schedule["active"] else "trigger"
            if starts and id in self._last_without_a_run:
                self.quirks["log_lag"] = max(self._last_without_a_run[id] - starts[0], 0)
        elif markers.attempt_in(schedule.get("description") or ""):
            self._last_without_a_run[id] = self._date
            if schedule["active"]:
                empty = "empty" if "logs" in schedule else "missing"
                self.quirks["fresh_logs"] = "scheduled" if logs else empty

    def _see_time(self, text: str | None) -> None:
        if text and moment(text):
            self.quirks["time_format"] = (
                "millis" if "." in text else "iso" if "T" in text else "space"
            )
