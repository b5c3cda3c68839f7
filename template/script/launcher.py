#!/opt/universal/python/bin/python
# coding: latin-1
"""Starts the installed hana-xsa-task with this task's form. For Python 3.7 and later.

A Controller pastes values into this file without escaping them. So they stand in comments at
its end, where they are never code, and latin-1 lets those comments hold any byte.
"""

from __future__ import annotations

import base64
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

NOT_INSTALLED = (
    "invalid (exit 20): Command: cannot run {!a} on this agent. Nothing was changed. "
    "Install hana-xsa-task with Python 3.10 or later: `python3 -m venv DIR`, then "
    "`DIR/bin/pip install PATH` with the path of its wheel or checkout. "
    "Then set Command to DIR/bin/hana-xsa-task (on Windows, DIR\\Scripts\\hana-xsa-task.exe)."
)


def main() -> int:
    form = b"".join(re.findall(rb"(?m)^#[=:] .*\n?", Path(__file__).read_bytes()))
    given = re.search(rb"(?m)^#= command ([A-Za-z0-9+/=]+);", form)
    command = base64.b64decode(given.group(1)).decode().strip(' "') if given else "hana-xsa-task"
    cancels: list[int] = []
    children: list[subprocess.Popen[bytes]] = []

    def forward(number: int, _: object) -> None:
        cancels.append(number)
        for child in children:
            with suppress(ValueError):  # On Windows, Ctrl-C reaches the child by itself.
                child.send_signal(number)

    signal.signal(signal.SIGTERM, forward)
    signal.signal(signal.SIGINT, forward)
    try:
        program = shutil.which(command) or command
        children.append(subprocess.Popen([program, "form"], stdin=subprocess.PIPE))
    except OSError:
        print(NOT_INSTALLED.format(command))
        return 20
    if cancels:
        forward(cancels[0], None)
    children[0].communicate(form)
    return exit_code(children[0].returncode)


def exit_code(code: int) -> int:
    if code >= 0:
        return code
    if -code in (signal.SIGTERM, signal.SIGINT):  # The command handles these once it has begun.
        print(f"cancelled (exit {128 - code}): Cancelled before the task began.")
        return 128 - code
    print(
        f"unknown (exit 22): The command was killed by signal {-code}. The job may be running "
        "or may have run. A re-run with the same Launch ID finds out."
    )
    return 22


sys.exit(main())
