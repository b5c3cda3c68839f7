"""Following a run in the triggerer. It stores no secret, and the worker gives the verdict."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from airflow.sdk import BaseHook
from airflow.triggers.base import BaseTrigger, TriggerEvent

from ..api import Launch
from ..model.result import Result
from .connection import fields_of

T = TypeVar("T")

# Not the event loop's own pool, which a scheduler that hangs would take from all other triggers.
_POLLS = ThreadPoolExecutor(32, "hana-xsa-task")


class HanaXsaTrigger(BaseTrigger):  # type: ignore[misc]
    """`started` is the launch's result so far. It fires by the time `until`, if any."""

    def __init__(
        self,
        conn_id: str,
        fields: dict[str, Any],
        started: dict[str, Any],
        until: float | None,
        abort_on_kill: bool,
    ) -> None:
        super().__init__()
        self.conn_id = conn_id
        self.fields = fields
        self.started = started
        self.until = until
        self.abort_on_kill = abort_on_kill

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = "conn_id", "fields", "started", "until", "abort_on_kill"
        return f"{__name__}.{type(self).__name__}", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[Any]:
        launch = await self._launch()
        try:
            while (left := (self.until or math.inf) - time.time()) > 0:
                if (gap := await _in_thread(launch.poll)) is None:
                    break
                await asyncio.sleep(min(gap, left))
        finally:
            _POLLS.submit(launch.close)
        yield TriggerEvent(self.started["schedule_id"])

    async def on_kill(self) -> None:
        """Airflow calls this when a person ends the task, and not when a triggerer stops."""
        if self.abort_on_kill:
            launch = await self._launch()
            launch.cancel()
            self.log.info((await _in_thread(launch.wait)).status_description)

    async def _launch(self) -> Launch:
        connection = await BaseHook.aget_connection(self.conn_id)

        def resumed() -> Launch:
            return Launch(fields_of(connection, self.fields), resume=Result.from_json(self.started))

        return await _in_thread(resumed)


async def _in_thread(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_POLLS, work)
