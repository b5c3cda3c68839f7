"""Keeping secrets out of the output, also when a server echoes them."""

import base64
import html
import json
import re
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any
from urllib.parse import quote, quote_plus

HIDDEN = "***"
# A shorter secret is hidden only as a whole word, or it would riddle every id and message.
_DISTINCT = 8
_WORD = r"(?<![^\W_]){}(?![^\W_])"
_ESCAPE = re.compile("%[0-9A-Fa-f]{2}")


class Secrets:
    def __init__(self) -> None:
        self._secrets: list[str] = []
        self._spellings: list[str] = []

    def add(self, secret: str) -> None:
        if secret:
            self._secrets = sorted({*self._secrets, secret}, key=len, reverse=True)
            self._spellings = sorted({*self._spellings, *_spellings(secret)}, key=len, reverse=True)

    def hide(self, text: str) -> str:
        for spelling in self._spellings:
            if len(spelling) >= _DISTINCT:
                text = text.replace(spelling, HIDDEN)
            elif spelling in text:
                text = re.sub(_WORD.format(re.escape(spelling)), HIDDEN, text)
        for secret in self._secrets if _ESCAPE.search(text) else ():
            pattern = "".join(map(_plain_or_escaped, secret))
            text = re.sub(
                pattern if len(secret) >= _DISTINCT else _WORD.format(pattern), HIDDEN, text
            )
        return text

    def hide_in(self, value: Any, hide: Callable[[str], str] | None = None) -> Any:
        """Any JSON value or dataclass, with the secrets hidden in each of its texts."""
        if isinstance(value, str):
            return (hide or self.hide)(value)
        if isinstance(value, dict):
            return {key: self.hide_in(item, hide) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self.hide_in(item, hide) for item in value)
        if is_dataclass(value) and not isinstance(value, type):
            return type(value)(**self.hide_in(vars(value), hide))
        return value


def _plain_or_escaped(character: str) -> str:
    """Encoders differ in what they escape, and in the case of the digits."""
    digits = character.encode(errors="replace").hex("%")
    plain = "[ +]" if character == " " else re.escape(character)
    return f"(?:%(?i:{digits})|{plain})"


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="replace")
    found = {
        secret,
        raw.decode("latin-1"),
        raw.hex(),
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
        html.escape(secret),
        html.escape(secret, quote=False),
        html.escape(secret).replace("&#x27;", "&#39;"),
        repr(secret)[1:-1],
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        base64.b64encode(raw).decode(),
    }
    # Inside a longer text, base64 spells the secret in one of three ways, by its offset.
    for offset in range(3):
        middle = raw[offset:][: (len(raw) - offset) // 3 * 3]
        if len(middle) >= 6:
            found |= {base64.b64encode(middle).decode(), base64.urlsafe_b64encode(middle).decode()}
    return found
