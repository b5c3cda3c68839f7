"""A stand-in for the module that ships with a Universal Agent, and for the agent itself.

    python -I -S universal_extension.py UNPACKED_EXTENSION MESSAGES_FILE

Standard input has the fields as one line of JSON; a second line cancels the task.
"""

import json
import os
import sys
import threading
from types import SimpleNamespace


class UniversalExtension:
    pass


def ExtensionResult(*, rc, message, output_fields, unv_output):
    assert isinstance(unv_output, str)
    return {"rc": rc, "message": message, "outputs": output_fields, "unv_output": unv_output}


def tell_controller(message):
    with open(sys.argv[2], "a", encoding="utf-8") as messages:  # noqa: PTH123
        print(json.dumps(message), file=messages)


ui = SimpleNamespace(update_output_fields=lambda fields: tell_controller({"outputs": fields}))

if __name__ == "__main__":
    sys.modules["universal_extension"] = sys.modules[__name__]
    sys.path[:0] = [sys.argv[1], f"{sys.argv[1]}/site"]
    from extension import Extension

    commands = os.fdopen(0, "rb", buffering=0)
    extension, fields = Extension(), json.loads(commands.readline())
    if fields.pop("cancel_first", False):
        extension.extension_cancel()
    threading.Thread(
        target=lambda: commands.readline() and extension.extension_cancel(), daemon=True
    ).start()
    tell_controller(extension.extension_start(fields))
