"""Keeping secrets out of the output, also when a server echoes them."""

import base64
import html
import json
import re
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache, cached_property
from html.entities import html5
from typing import Any
from urllib.parse import quote, quote_plus

HIDDEN = "***"
# A shorter secret is hidden only as a whole word, or it would riddle every id and message.
_DISTINCT = 8
_WORD = r"(?<![^\W_]){}(?![^\W_])"
_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}|\\|&[#A-Za-z]")
# An ASCII letter or digit that is written as an escape, which few encoders do.
_ESCAPED_LETTER = re.compile(
    r"(?:%|%25|\\u00|\\x|#[xX]0*)(?:3[0-9]|[46][1-9A-Fa-f]|[57][0-9Aa])"
    r"|#0*(?:4[89]|5[0-7]|6[5-9]|[78][0-9]|9[07-9]|1[01][0-9]|12[0-2])"
)
# Text is often escaped twice, as when a JSON log is a string in a JSON reply.
_BACKSLASH = r"\\\\{0,3}"
_AMPERSAND = rf"(?:&|{_BACKSLASH}u0026)(?:amp;)?"
_SHORT_ESCAPES = {"\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"} | {c: c for c in "/\"'"}


class _Secret:
    """Finds one secret in any mix of plain characters and URL, JSON and HTML escapes."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.longest_word = max(re.split("[^A-Za-z0-9]", text), key=len)
        """Unless letters are escaped too, a text without this word does not hold the secret."""

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        pattern = "".join(map(_plain_or_escaped, self._text))
        return re.compile(pattern if len(self._text) >= _DISTINCT else _WORD.format(pattern))


class Secrets:
    def __init__(self) -> None:
        self._secrets: dict[str, _Secret] = {}
        self._spellings: list[str] = []

    def add(self, secret: str) -> None:
        if secret and secret not in self._secrets:
            secrets = self._secrets | {secret: _Secret(secret)}
            self._secrets = {each: secrets[each] for each in sorted(secrets, key=len, reverse=True)}
            self._spellings = sorted({*self._spellings, *_spellings(secret)}, key=len, reverse=True)

    def hide(self, text: str) -> str:
        for spelling in self._spellings:
            if len(spelling) >= _DISTINCT:
                text = text.replace(spelling, HIDDEN)
            elif spelling in text:
                text = re.sub(_WORD.format(re.escape(spelling)), HIDDEN, text)
        if _ESCAPE.search(text):
            letters_are_escaped = _ESCAPED_LETTER.search(text)
            for secret in self._secrets.values():
                if letters_are_escaped or secret.longest_word in text:  # The pattern is slow.
                    text = secret.pattern.sub(HIDDEN, text)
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


@cache
def _plain_or_escaped(character: str) -> str:
    """Return a pattern for each way to write the character, with hex digits in either case."""
    code = ord(character)
    utf8 = character.encode(errors="replace").hex(" ").split()
    utf16 = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    names = [name for name, meaning in html5.items() if meaning == character and ";" in name]
    entities = [f"#0*{code};", f"#(?i:x0*{code:x});", *names]
    ways = [
        "".join(f"%(?:25)?(?i:{byte})" for byte in utf8),
        "".join(f"{_BACKSLASH}u(?i:{unit})" for unit in utf16),
        f"{_AMPERSAND}(?:{'|'.join(entities)})",
    ]
    if code < 256:
        ways.append(f"{_BACKSLASH}x(?i:{code:02x})")
    if character in _SHORT_ESCAPES:
        ways.append(_BACKSLASH + _SHORT_ESCAPES[character])
    ways.append({" ": "[ +]", "\\": _BACKSLASH}.get(character, re.escape(character)))
    return f"(?:{'|'.join(ways)})"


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
