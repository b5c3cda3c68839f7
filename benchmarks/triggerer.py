"""Runs a real trigger for each result on standard input, and watches the event loop meanwhile."""

import asyncio
import json
import sys
import threading
import time
from typing import Any

from airflow.sdk import BaseHook

from hana_xsa_task.airflow.trigger import HanaXsaTrigger


async def follow(started: dict[str, Any]) -> tuple[str, float]:
    fields = {name: started[name] for name in ("job_name", "launch_id")}
    async for _ in HanaXsaTrigger("xsa", fields, started, None, False).run():
        pass
    return started["job_name"], time.time()


async def main() -> None:
    await BaseHook.aget_connection("xsa")  # Airflow imports much for the first.
    tasks: list[asyncio.Task[tuple[str, float]]] = []
    todo, stall, threads = json.load(sys.stdin), 0.0, 0
    while todo or not all(task.done() for task in tasks):
        tasks += [asyncio.create_task(follow(todo.pop())) for _ in todo[:5]]
        before = time.monotonic()
        await asyncio.sleep(0.01)
        stall = max(stall, time.monotonic() - before - 0.01)
        threads = max(threads, threading.active_count())
    fired = dict(task.result() for task in tasks)
    print(json.dumps({"fired": fired, "stall": stall, "threads": threads}))


asyncio.run(main())
