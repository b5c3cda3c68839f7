"""Marks the folder of the libraries that the extension carries, wherever the agent unpacks them."""

import pkgutil
import sys
from pathlib import Path


def put_first() -> None:
    """Make every later import find our libraries, and not other versions that the agent has.

    Some are imported only when they are needed, so this is never undone. The agent keeps the
    modules that it already holds.
    """
    folder = Path(__file__).parent
    sys.path.insert(0, str(folder))
    foreign = {
        name
        for _, name, _ in pkgutil.iter_modules([str(folder)])
        if folder not in Path(getattr(sys.modules.get(name), "__file__", None) or "").parents
    }
    for name in list(sys.modules):
        if name.partition(".")[0] in foreign:
            del sys.modules[name]
