"""What a shell, a Controller or a templating engine left unresolved in a value.

Such a value is the same every night, so it would post with a wrong date, or pass for last
night's launch. Each check raises a ValueError that quotes none of the value.
"""

import re

from ..output.text import invisible_character

_VARIABLE = re.compile(r"\$[{(]|\{\{")
_SHELL_VARIABLES = {
    "$NAME": re.compile(r"\$[A-Za-z_]"),
    "%NAME%": re.compile(r"%[A-Za-z_][\w:~,=./-]*%"),
    "%%": re.compile("%%"),
}
_QUOTES = "'\"\u2018\u2019\u201c\u201d\u201e"
_QUOTED = re.compile(
    "'[^']*'|\"[^\"]*\"|\u2018[^\u2019]*\u2019|[\u201c\u201e][^\u201c\u201d]*[\u201c\u201d]"
)


def check_name(name: str) -> str:
    """Refuse a name that looks like another. Dropping the character could make it a third."""
    if character := invisible_character(name):
        raise ValueError(f"holds the invisible character {character}; remove it")
    return name


def check_text(text: str) -> str:
    if found := _VARIABLE.search(text):
        raise ValueError(_unresolved(found[0]))
    if _QUOTED.fullmatch(text.strip()):
        raise ValueError("is inside quotes that no shell has removed; leave them out")
    return text


def check_key(key: str) -> str:
    if any(quote in key for quote in _QUOTES):
        raise ValueError("has a quote that no shell has removed; cmd takes only double quotes")
    return check_text(key)


def check_launch_id(text: str) -> str:
    check_text(text)
    for name, pattern in _SHELL_VARIABLES.items():
        if pattern.search(text):
            raise ValueError(_unresolved(name))
    return text


def _unresolved(sign: str) -> str:
    return f"holds {sign}, the sign of a variable that was not resolved"
