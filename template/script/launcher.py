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

VERSION = "@VERSION@"
NOT_INSTALLED = (
    "invalid (exit 20): Command: cannot run {!a} on this agent. Nothing was changed. "
    "Install hana-xsa-task with Python 3.10 or later: `python3 -m venv DIR`, then "
    "`DIR/bin/pip install PATH` with the path of its wheel or checkout. "
    "Then set Command to DIR/bin/hana-xsa-task (on Windows, DIR\\Scripts\\hana-xsa-task.exe)."
)
TOO_OLD = (
    "invalid (exit 20): Command: {!a} is older than this template, and would ignore its new "
    "fields. Nothing was changed. Upgrade hana-xsa-task on this agent to " + VERSION + " or later."
)
NOT_RESOLVED = (
    "invalid (exit 20): The Controller did not resolve the function _varEncodeBase64, so no field "
    "reached this script. Nothing was changed. Upgrade the Controller to a release that has the "
    "function, or use the template HANA XSA Task."
)
NO_JOB_OBJECT = (
    "Windows refused a job object ({}). After a cancel, check that hana-xsa-task.exe has ended."
)
UNKNOWN_OPTION = 2  # How a release that is too old answers --at-least.
KILL_ON_JOB_CLOSE, EXTENDED_LIMITS, THIS_PROCESS = 0x2000, 9, -1  # Constants of the Windows API.


def call(arguments: "list[str]") -> int:
    if os.name != "nt":  # Importing subprocess would slow every launch.
        return os.spawnvp(os.P_WAIT, arguments[0], arguments)
    import subprocess

    # Without a console, as under a service, Windows passes on only the streams that are named.
    return subprocess.call(arguments, stdout=sys.stdout, stderr=sys.stderr)


def end_together_with_the_command() -> None:
    """On Windows, where the command cannot take this process over, make the two act as one.

    Ctrl-C and Ctrl-Break reach both, and are left to the command. If this process is killed, the
    command must not live on and start the job later. So both go into a job object, whose members
    Windows ends when this process, and with it the object's only handle, is gone.
    """
    if sys.platform == "win32":
        import ctypes
        import signal

        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)  # The command would inherit SIG_IGN.
        kernel32, handle = ctypes.windll.kernel32, ctypes.c_void_p
        kernel32.CreateJobObjectW.restype = handle
        job = handle(kernel32.CreateJobObjectW(None, None))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION has 144 bytes, or 112 in a 32-bit program.
        size = 144 if ctypes.sizeof(handle) == 8 else 112
        limits = (ctypes.c_uint32 * (size // 4))()
        limits[4] = KILL_ON_JOB_CLOSE  # This is its member LimitFlags.
        has_limit = kernel32.SetInformationJobObject(job, EXTENDED_LIMITS, limits, size)
        if not (has_limit and kernel32.AssignProcessToJobObject(job, handle(THIS_PROCESS))):
            print(NO_JOB_OBJECT.format(ctypes.WinError()), file=sys.stderr, flush=True)


def main() -> int:
    with open(__file__, "rb") as script:
        lines = [line.split(b" ", 2) for line in script if line.startswith(b"#= ")]
    values = {line[1]: line[-1].partition(b";")[0] for line in lines}
    # The function of an empty field stays unresolved too, but some fields are never empty.
    if all(value.startswith(b"$") for value in values.values()):
        print(NOT_RESOLVED)
        return 20
    # These are meant for the agent's own Python, and would break the command's.
    for name in ("PYTHONHOME", "PYTHONPATH"):
        os.environ.pop(name, None)
    given = values[b"command"]
    command = "" if given.startswith(b"$") else binascii.a2b_base64(given).decode().strip(' "')
    command = os.path.expanduser(command or "hana-xsa-task")
    try:
        answer = call([command, "--at-least", VERSION])
        if answer == 0:
            if os.name != "nt":
                # The command takes this process over, so a cancel and the exit code are its own.
                os.execvp(command, [command, "form", __file__])
            end_together_with_the_command()
            return call([command, "form", __file__])
    except OSError:
        answer = 1
    print((TOO_OLD if answer == UNKNOWN_OPTION else NOT_INSTALLED).format(command))
    return 20


sys.exit(main())
