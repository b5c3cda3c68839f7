"""An ABAP job's parameters, each of which is a list of ranges, and SAP's `VALUES` form of them."""

import re
from typing import Any

from ..model import data as job_data

_NAME_LIMIT = 38
_VALUE_LIMIT = 255
_OPTIONS = ("EQ", "NE", "BT", "NB", "LT", "LE", "GT", "GE", "CP", "NP")

Ranges = list[dict[str, str]]


def split(data: job_data.Data) -> job_data.Steps:
    """From the `VALUES` form, or from a plain object for step 1. A ValueError quotes no value."""
    if "VALUES" not in data:
        return {1: data}
    by_place: dict[tuple[int, str], Ranges] = {}
    for step, name, given in _from_values(data):
        by_place.setdefault((step, name), []).extend(ranges(name, given))
    steps: job_data.Steps = {}
    for (step, name), found in by_place.items():
        steps.setdefault(step, {})[name] = _simplest(found)
    return steps


def encode(steps: job_data.Steps) -> str | None:
    entries = [
        {"STEP_NR": step, "NAME": checked_name(name), "T_VALUE": ranges(name, value)}
        for step, parameters in steps.items()
        for name, value in parameters.items()
    ]
    return job_data.dump({"VALUES": entries}) if entries else None


def _simplest(given: Ranges) -> Any:
    """A single value is its text, so that `set` can replace it, but never a whole selection."""
    match given:
        case [{"SIGN": "I", "OPTION": "EQ", "LOW": text, "HIGH": ""}]:
            return text
        case [only]:
            return only
    return given


def _from_values(data: job_data.Data) -> list[tuple[int, str, Any]]:
    if len(data) > 1 or not isinstance(data["VALUES"], list):
        raise ValueError("must have VALUES as a list, and nothing beside it")
    given = []
    for number, entry in enumerate(data["VALUES"], 1):
        match entry:
            case {"STEP_NR": step, "NAME": str(name), "T_VALUE": list(spans), **rest} if (
                re.fullmatch(r"0*[1-9][0-9]{0,4}", str(step)) and not rest
            ):
                given.append((int(step), name, spans))
            case _:
                raise ValueError(f"needs just STEP_NR, NAME and a T_VALUE list in item {number}")
    return given


def checked_name(name: str, limit: int = _NAME_LIMIT) -> str:
    if not 0 < len(name) <= limit:
        raise ValueError(f"has the name {name[:60]!r}; SAP allows 1 to {limit} characters")
    return name


def ranges(name: str, value: Any, limit: int = _VALUE_LIMIT) -> Ranges:
    """`limit` is the longest that a value may be."""
    if value == []:  # As a query that found nothing leaves it.
        raise ValueError(
            f"gives {name} an empty list, which ABAP reads as all values; if that is meant, "
            'give it {"OPTION": "CP", "LOW": "*"}'
        )
    items = value if isinstance(value, list) else [value]
    found = [_range(name, item if isinstance(item, dict) else {"LOW": item}) for item in items]
    if any(length(each[end]) > limit for each in found for end in ("LOW", "HIGH")):
        raise ValueError(f"gives {name} a value longer than SAP's {limit} characters")
    return found


def _range(name: str, given: dict[str, Any]) -> dict[str, str]:
    if "LOW" not in given or given.keys() - {"SIGN", "OPTION", "LOW", "HIGH"}:
        raise ValueError(f"gives {name} a range that is not LOW with SIGN, OPTION and HIGH")
    low, high = _value(name, given["LOW"]), _value(name, given.get("HIGH", ""))
    sign, option = given.get("SIGN", "I"), given.get("OPTION", "BT" if high else "EQ")
    if sign not in ("I", "E") or option not in _OPTIONS:
        allowed = f"SIGN is I or E, and OPTION one of {', '.join(_OPTIONS)}"
        raise ValueError(f"gives {name} a range that SAP does not know: {allowed}")
    return {"SIGN": sign, "OPTION": option, "LOW": low, "HIGH": high}


def _value(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "X" if value else ""
    if not isinstance(value, str):
        raise ValueError(f"gives {name} something other than text, a number, true or false")
    return str(value)  # A number goes as the text that it was written as.


def length(text: str) -> int:
    """As ABAP counts: in UTF-16 units."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
