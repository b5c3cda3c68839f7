"""This module reads a base URL that begins with rfc://, as in rfc://HOST?sap-client=100&sysnr=00.

Apart from sap-client and sap-language, the keys of its query are those of pyrfc's `Connection`.
That library ignores a key that it does not know, so they are checked here.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from ..diagnostics import HIDDEN
from ..text import invisible_character

_EXAMPLE = "rfc://HOST?sap-client=100&sysnr=00"
_HOST = r"[\w.-]+"
_ANY = ".+", ""
# This has each key, the pattern of its value, and what to say if the value does not fit.
_KEYS = {
    "sap-client": ("[0-9]{3}", "three digits"),
    "sap-language": ("[A-Za-z0-9]{1,2}", "a language key, such as EN"),
    "sysnr": ("[0-9]{2}", "two digits"),
    "gwhost": (_HOST, "a host's name"),
    "gwserv": (r"\w+", "a port or a service's name"),
    "mshost": (_HOST, "a host's name"),
    "msserv": (r"\w+", "a port or a service's name"),
    "sysid": ("[A-Za-z][A-Za-z0-9]{2}", "a system id of three characters"),
    "group": _ANY,
    "dest": _ANY,
    "saprouter": ("/[Hh]/.+", "a route string, such as /H/router/S/3299"),
    "snc_partnername": _ANY,
    "snc_myname": _ANY,
    "snc_lib": _ANY,
    "snc_qop": ("[12389]", "1, 2, 3, 8 or 9"),
    "snc_mode": ("1", "1; to do without SNC, leave out all its keys"),
    "snc_sso": ("[01]", "0 or 1"),
}
_OTHER_NAMES = {
    "client": "write sap-client",
    "lang": "write sap-language",
    "ashost": "give the host after rfc://",
    "user": "the user has a field of its own",
    "passwd": "the password has a field of its own",
}
_FOR_A_MESSAGE_SERVER = ("mshost", "msserv", "sysid", "group")
_ENCRYPTING_QOP = ("3", "9")
_ROUTER_PASSWORD = re.compile("(?<=/[WwPp]/)[^/]+")


def is_rfc(url: str | None) -> bool:
    """Whether a base URL asks for RFC, and not for HTTP."""
    return (url or "").lower().startswith("rfc:")


def without_router_passwords(url: str) -> str:
    """Return a base URL that may be shown or stored."""
    return RfcAddress.parse(url).as_url(hide_passwords=True) if is_rfc(url) else url


@dataclass(frozen=True)
class RfcAddress:
    """This says how to reach an ABAP system over RFC.

    `host` is an application server. If the query has a key for a message server, it is that
    server, unless `mshost` names one. With `dest`, it is not used.
    """

    host: str
    query: Mapping[str, str] = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "RfcAddress":
        """Return the address, or raise ValueError. No error quotes a value: it may be a secret."""
        start, _, query = url.strip().partition("?")
        if "@" in start:
            raise ValueError("must not hold a user or password; give them in their own fields")
        if not (found := re.fullmatch(rf"rfc://({_HOST})?/?", start.lower())):
            raise ValueError(
                f"must be rfc://, a host with no port, and a ? before the keys, as in {_EXAMPLE}"
            )
        address = cls(found[1] or "", _parse_query(query))
        address._check_keys_fit_together()
        return address

    def as_url(self, *, hide_passwords: bool = False) -> str:
        """Return the URL in a normal form."""
        query = dict(sorted(self.query.items()))
        if hide_passwords and "saprouter" in query:
            query["saprouter"] = _ROUTER_PASSWORD.sub(HIDDEN, query["saprouter"])
        pairs = (f"{key}={quote(value, safe='/:=,*@')}" for key, value in query.items())
        return f"rfc://{self.host}?{'&'.join(pairs)}"

    @property
    def name(self) -> str:
        """What messages call the system. One host may have several."""
        query = self.query
        if "dest" in query:
            return f"destination {query['dest']}"
        if self._uses_message_server:
            host = query.get("mshost", self.host)
            which = f"system {query['sysid']}" if "sysid" in query else f"port {query['msserv']}"
            return f"{host} {which}"
        return f"{self.host} instance {query['sysnr']}"

    @property
    def keyring_url(self) -> str:
        """The URL with only those keys that decide to which system a password is sent."""
        query = {
            key: value
            for key, value in self.query.items()
            if key not in ("sap-language", "group") and not key.startswith("snc_")
        }
        return RfcAddress(self.host, query).as_url(hide_passwords=True)

    @property
    def router_passwords(self) -> list[str]:
        return _ROUTER_PASSWORD.findall(self.query.get("saprouter", ""))

    @property
    def is_direct(self) -> bool:
        """Whether the connection goes to `host` and nowhere else."""
        detours = self.query.keys() & {"dest", "gwhost", "saprouter"}
        return not (detours or self._uses_message_server)

    @property
    def is_encrypted(self) -> bool:
        """Whether it has SNC, at a level that does more than authenticate or sign."""
        return self.connection_parameters.get("snc_qop") in _ENCRYPTING_QOP

    @property
    def logs_on_with_snc(self) -> bool:
        """Whether the user is logged on by the SNC name, and so needs no password."""
        return self.query.get("snc_sso") == "1"

    @property
    def connection_parameters(self) -> dict[str, str]:
        """The parameters for pyrfc's `Connection`, without the user and the password."""
        renamed = {"sap-client": "client", "sap-language": "lang"}
        given = {renamed.get(key, key): value for key, value in self.query.items()}
        defaults = {}
        if "snc_partnername" in given:  # The SDK would ignore a password unless snc_sso is 0.
            defaults = {"snc_mode": "1", "snc_qop": "9", "snc_sso": "0"}
        if "dest" not in given:
            defaults["mshost" if self._uses_message_server else "ashost"] = self.host
        return defaults | given

    @property
    def _uses_message_server(self) -> bool:
        return any(key in self.query for key in _FOR_A_MESSAGE_SERVER)

    def _check_keys_fit_together(self) -> None:
        keys = self.query.keys()
        ways = ["sysnr" in keys, self._uses_message_server, "dest" in keys]
        if "sap-client" not in keys:
            raise ValueError(f"must name the SAP client, as in {_EXAMPLE}")
        if sum(ways) != 1:
            raise ValueError(
                "must have exactly one of these: sysnr for an application server, sysid and group "
                f"for a message server, or dest for a destination; as in {_EXAMPLE}"
            )
        if self._uses_message_server and not keys & {"sysid", "msserv"}:
            raise ValueError("needs sysid or msserv, to find the message server's port")
        if not (self.host or keys & {"mshost", "dest"}):
            raise ValueError(f"needs a host, as in {_EXAMPLE}")
        if any(key.startswith("snc_") for key in keys) and "snc_partnername" not in keys:
            raise ValueError("has keys for SNC, but not snc_partnername, which switches SNC on")
        if HIDDEN in self.router_passwords:
            raise ValueError(f"has {HIDDEN} in place of the SAProuter's password; put that back")


def _parse_query(query: str) -> dict[str, str]:
    """Return the values by their keys. A + stays a +, since a password may hold one."""
    values: dict[str, str] = {}
    for pair in filter(None, query.split("&")):
        key, _, value = pair.partition("=")
        key, value = key.strip().lower(), unquote(value).strip()
        if key not in _KEYS:
            raise ValueError(_unknown_key(key, after_a_password="saprouter" in values))
        pattern, expected = _KEYS[key]
        if key in values:
            raise ValueError(f"has the key {key} twice")
        if character := invisible_character(value):
            raise ValueError(f"its {key} holds the invisible character {character}; remove it")
        if key != "saprouter" and re.search(r"\?|saprouter\W*(=|/H/)", value, re.IGNORECASE):
            raise ValueError(f"its {key} seems to hold another key; put an & before each key")
        if not re.fullmatch(pattern, value):
            raise ValueError(f"its {key} must be {expected}" if value else f"its {key} is empty")
        values[key] = value
    return values


def _unknown_key(key: str, *, after_a_password: bool) -> str:
    from difflib import get_close_matches

    if key in _OTHER_NAMES:
        return f"must not have the key {key}; {_OTHER_NAMES[key]}"
    is_a_word = re.fullmatch("[a-z0-9_-]{1,30}", key)
    if is_a_word and (nearest := get_close_matches(key, _KEYS, n=1, cutoff=0.75)):
        return f"has an unknown key; the nearest is {nearest[0]}"
    if after_a_password:  # It may be the rest of a password that holds an &.
        return "has an unknown key after saprouter; write an & in a password as %26"
    if not re.fullmatch("[a-z_-]{1,30}", key):  # It may hold a password.
        return "has a part that is not of the form KEY=VALUE"
    return f"has the unknown key {key!a}; the keys are {', '.join(_KEYS)}"
