#!/opt/universal/python/bin/python
# coding: latin-1
"""Hands this task over to the installed hana-xsa-task. For Python 3.7 and later.

A Controller pastes values into this file without escaping them. So they stand in comments at
its end, where they are never code, and the command reads them from there. Latin-1 lets those
comments hold any byte.
"""

import binascii
import os
import sys

NOT_INSTALLED = (
    "invalid (exit 20): Command: cannot run {!a} on this agent. Nothing was changed. "
    "Install hana-xsa-task with Python 3.10 or later: `python3 -m venv DIR`, then "
    "`DIR/bin/pip install PATH` with the path of its wheel or checkout. "
    "Then set Command to DIR/bin/hana-xsa-task (on Windows, DIR\\Scripts\\hana-xsa-task.exe)."
)


def main() -> int:
    with open(__file__, "rb") as script:
        given = script.read().partition(b"\n#= command ")[2].partition(b";")[0]
    command = "" if given.startswith(b"$") else binascii.a2b_base64(given).decode().strip(' "')
    arguments = [os.path.expanduser(command or "hana-xsa-task"), "form", __file__]
    try:
        if os.name != "nt":
            # The command takes this process over, so a cancel and the exit code are its own.
            os.execvp(arguments[0], arguments)
        import subprocess

        return subprocess.call(arguments)
    except OSError:
        print(NOT_INSTALLED.format(arguments[0]))
        return 20


sys.exit(main())
