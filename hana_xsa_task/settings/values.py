"""Durations and addresses as people type them. A ValueError gives the cause of a refusal."""

import ipaddress
import re
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from urllib.parse import parse_qs, urlsplit

from ..output.text import ref
from .leftovers import check_name

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST = 3650 * 86400
_API_PATH = re.compile(r"(/scheduler(/jobs)?|/sap/opu/odata/.*|/sap/gw/jsonrpc)?/*$", re.IGNORECASE)
_ABAP_QUERY = r"(saml2=disabled&)?(sap-client=[0-9]{3}&)?(sap-language=[A-Za-z0-9]{1,2}&)?"


def parse_duration(value: object) -> float:
    """Seconds from `90`, `0.5s`, `15m`, `2h` or `30d`, or from a timedelta."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        value = f"{Decimal(repr(value)):f}"
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([smhd]?)", str(value).strip().lower()[:40])
    if not found:
        check_name(str(value).strip())
        raise ValueError("is not a duration; write it like 90, 0.5s, 15m, 2h or 30d")
    seconds = float(found[1]) * _UNITS[found[2]]
    if seconds > _LONGEST:
        raise ValueError("is longer than 3650d")
    return seconds


def parse_age(value: object) -> float:
    """Whoever types 30 hardly means seconds, and whoever types 6m hardly means minutes."""
    with suppress(ValueError):
        age, unit = parse_duration(value), str(value).strip().lower()[-1]
        if not age or unit in "dhs" or isinstance(value, timedelta):
            return age
    raise ValueError(f"needs a number of days, hours or seconds, as in {ref('older_than')} 30d")


def parse_window(value: object) -> float:
    """How far to look back. Whoever types 24 hardly means seconds."""
    with suppress(ValueError):
        if not str(value).strip()[-1:].isdigit() or isinstance(value, timedelta):
            return parse_duration(value)
    raise ValueError("needs a duration with its unit, such as 90m, 24h or 7d")


def parse_count(value: object) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,8}", str(value).strip()):
        raise ValueError("must be a whole number above 0")
    return int(str(value))


def parse_url(text: str) -> str:
    """An address without the API's own path. The text may hold a secret, so no error quotes it."""
    if "@" in text:
        raise ValueError("must not hold a user or password; give them in their own fields")
    text, _, query = text.strip().partition("?")
    if re.search(r"[#\\\s\x00-\x1f\x7f]", text):
        raise ValueError("must be a plain address, without a #, a space or a backslash")
    try:
        parts = urlsplit(text)
        usable = parts.port != 0 and (parts.hostname or "").encode("idna")
    except ValueError:
        raise ValueError("has a host or port that cannot be read") from None
    if parts.scheme not in ("http", "https") or not usable:
        raise ValueError("must start with https:// and a host, as in https://hxehost:51029")
    host = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
    return f"{parts.scheme}://{host}{_API_PATH.sub('', parts.path, count=1)}{_abap_query(query)}"


def _abap_query(query: str) -> str:
    """Return the parameters that an ABAP system takes with every request, in a fixed order."""
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    kept = "&".join(sorted(f"{name.lower()}={value}" for name, _, value in pairs))
    if not re.fullmatch(_ABAP_QUERY, f"{kept}&" if kept else ""):
        raise ValueError(
            "must have no query but one like ?sap-client=200&sap-language=EN&saml2=disabled"
        )
    return f"?{kept}" if kept else ""


def address_of(url: str) -> str:
    """Return the system at a base URL as output names it: `HOST:44300 (client 100)`."""
    parts = urlsplit(url)
    clients = parse_qs(parts.query).get("sap-client")
    return parts.netloc + parts.path + (f" (client {clients[0]})" if clients else "")


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
