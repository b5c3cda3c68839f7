"""A stand-in for the module that ships with a Universal Agent, and for the agent itself.

    python -I -S universal_extension.py UNPACKED_EXTENSION MESSAGES_FILE

Standard input has the fields as one line of JSON; a second line cancels the task.
Among the fields, `cancel_first`, `form_hangs` and `agent_libraries` say how the agent behaves.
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
    commands = os.fdopen(0, "rb", buffering=0)
    fields = json.loads(commands.readline())
    sys.path[:0] = [sys.argv[1], f"{sys.argv[1]}/site"]
    if libraries := fields.pop("agent_libraries", None):
        sys.path.insert(0, libraries["folder"])
        held = {name: __import__(name) for name in libraries["imported"]}
    if fields.pop("form_hangs", False):
        ui.update_output_fields = lambda _: threading.Event().wait()
    from extension import Extension

    extension = Extension()
    if fields.pop("cancel_first", False):
        extension.extension_cancel()
    threading.Thread(
        target=lambda: commands.readline() and extension.extension_cancel(), daemon=True
    ).start()
    tell_controller(extension.extension_start(fields))
    if libraries:
        seen = {"files": [getattr(m, "__file__", None) or "" for m in list(sys.modules.values())]}
        if requests := held.get("requests"):
            seen["own_request"] = requests.__version__, requests.get(fields["base_url"]).status_code
        tell_controller({"outputs": {}, **seen})
