"""What a shell, a Controller or a templating engine left unresolved in a value.

Such a value is the same every night, so it would post with a wrong date, or pass for last
night's launch. Each check raises a ValueError that quotes none of the value.
"""

import re

from ..output.text import invisible_character, ref

_VARIABLE = re.compile(r"\$[{(]|\{\{")
# As sh, cmd.exe, Control-M and Automic write them. A value may hold 100%, US$ or 50%25.
_OTHER_VARIABLES = {
    "$NAME": re.compile(r"(?<![A-Z0-9])\$[A-Za-z_]|(?<=[A-Z0-9])\$[A-Za-z_]{2}"),
    "`COMMAND`": re.compile(r"`[a-z]+\b[^`]*`"),
    "%NAME%": re.compile(r"%[A-Za-z_]\w+(:[^%]*)?%(?![0-9A-F]{2})"),
    "%%NAME": re.compile(r"%%[A-Za-z_$]"),
    "!NAME!": re.compile(r"![A-Za-z_]\w+(:[^!]*)?!"),
    "&NAME#": re.compile(r"&\$?[A-Za-z_]\w*#"),
}
# A launch id is no free text, so whatever looks like a variable is one.
_VARIABLES_IN_IDS = {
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
    _refuse(_OTHER_VARIABLES, text)
    check_name(text[:1] + text[-1:] + "\ufeff" * ("\ufeff" in text))  # Prose has some inside.
    if _QUOTED.fullmatch(text.strip()):
        raise ValueError("is inside quotes that no shell has removed; leave them out")
    return text


def check_key(key: str) -> str:
    if any(quote in key for quote in _QUOTES):
        raise ValueError("has a quote that no shell has removed; cmd takes only double quotes")
    if found := _VARIABLE.search(key):
        raise ValueError(_unresolved(found[0]))
    return check_name(key)


def check_keys_of(data: object) -> None:
    """Refuse data with a key that only looks like the one which the job reads."""
    for key, value in data.items() if isinstance(data, dict) else ():
        if character := invisible_character(key):
            raise ValueError(f"has the invisible character {character} in the key {key[:100]!a}")
        check_keys_of(value)
    for item in data if isinstance(data, list) else ():
        check_keys_of(item)


def check_launch_id(text: str) -> str:
    _refuse(_VARIABLES_IN_IDS, check_text(text))
    # A random id may end in - or _ too, but it has letters of both cases.
    if text[-1] in "-_./:" and (text.islower() or text.isupper() or text.istitle()):
        raise ValueError(f"ends in {text[-1]!r}, as if a variable behind that were empty")
    return text


def check_typed_data(text: str) -> None:
    """Refuse JSON text in which a whole value is a variable that the shell did not resolve."""
    if re.search(r':\s*"(\$[A-Za-z_]\w*|\$\{\w+\}|\$\([^"]+\))"', text):
        raise ValueError(
            "has a value that begins with $, like a variable that was "
            "not resolved: a shell resolves none inside single quotes. Give that value with "
            f"{ref('set')} or, to send it as it is, with {ref('set_json')} or {ref('data_file')}"
        )


def _refuse(variables: dict[str, re.Pattern[str]], text: str) -> None:
    for name, pattern in variables.items():
        if pattern.search(text):
            raise ValueError(_unresolved(name))


def _unresolved(sign: str) -> str:
    return f"holds {sign}, the sign of a variable that was not resolved"
