"""Service keys and VCAP_SERVICES values, as `cf` and `xs` print them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..model.data import documents
from ..model.errors import Invalid
from ..settings.values import parse_url
from ..text import invisible_character, ref
from ..timing.timer import Overdue, Timer
from .auth import without_file_marks


@dataclass(frozen=True)
class Login:
    """Where to go, and as whom. With an `issuer`, `user` is an OAuth client's id."""

    url: str
    user: str
    password: str | None = field(default=None, repr=False)
    issuer: str | None = None
    certificate_and_key: tuple[str, str] | None = field(default=None, repr=False)


def parse(text: str) -> Login:
    """A ValueError gives the cause of a refusal without any of the key's content."""
    found = [binding for document in documents(text) for binding in _bindings(document)]
    if not found:
        raise ValueError("holds neither a service key nor a jobscheduler binding")
    if len(found) > 1:
        names = " and ".join(name for name, _ in found)
        raise ValueError(f"holds {len(found)} sets of credentials, {names}; keep only one")
    [(_, key)] = found
    url = _url(key, "url")
    if not isinstance(uaa := key.get("uaa"), dict):
        if not key.keys() & {"user", "password"}:
            raise ValueError(
                "has neither a user nor a uaa part, like a binding for Identity Authentication, "
                "which is not supported; use an instance that authenticates with XSUAA"
            )
        return Login(url, _text(key, "user"), _text(key, "password"))
    client = _text(uaa, "uaa.clientid")
    if uaa.get("key") or (uaa.get("certificate") and not uaa.get("clientsecret")):
        pair = _text(uaa, "uaa.certificate"), _text(uaa, "uaa.key")
        return Login(url, client, issuer=_url(uaa, "uaa.certurl"), certificate_and_key=pair)
    return Login(url, client, _text(uaa, "uaa.clientsecret"), _url(uaa, "uaa.url"))


def _bindings(document: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    match document:
        case {"VCAP_SERVICES": services}:
            yield from _bindings(services)
        case {"jobscheduler": list(bindings)}:
            for binding in bindings:
                yield from _bindings(binding)
        case {"credentials": dict(key)}:
            yield str(document.get("name", "one without a name")), key
        case {"url": _} | {"user": _} | {"uaa": _}:
            yield "one without a name", document


def _text(key: dict[str, Any], path: str) -> str:
    value = key.get(path.rpartition(".")[2])
    if value is None:
        raise ValueError(f"has no {path}")
    if not isinstance(value, str) or value.encode(errors="replace").decode() != value:
        raise ValueError(f"has a {path} that is not text")
    text = without_file_marks(value)
    if not path.endswith(("password", "secret")):
        text = text.strip()
    if not text:
        raise ValueError(f"has no {path}")
    if path.endswith(("user", "url", "clientid")) and (character := invisible_character(text)):
        raise ValueError(f"its {path} holds an invisible character, {character}")
    return text


def _url(key: dict[str, Any], path: str) -> str:
    text = _text(key, path)
    if "?" in text:
        raise ValueError(f"its {path} must have no query")
    try:
        return parse_url(text)
    except ValueError as error:
        raise ValueError(f"its {path} {error}") from None


T = TypeVar("T")

OTHER_WAYS = f"give each command --password-stdin, HANA_XSA_PASSWORD or {ref('service_key')}"


class Vault:
    """One keyring entry. Each method raises Invalid if there is no keyring that answers."""

    def __init__(self, url: str, user: str, timer: Timer) -> None:
        # Of the query, only the client makes a difference to the password.
        url, _, query = url.partition("?")
        url += "".join(f"?{pair}" for pair in query.split("&") if pair.startswith("sap-client="))
        self.account = f"{user} at {url}"
        self.time_limit = 3
        self._entry = f"hana-xsa-task:{url}", user
        self._timer = timer

    def get(self) -> str | None:
        return self._use(lambda keyring: keyring.get_password(*self._entry) or None)

    def store(self, password: str) -> None:
        password = without_file_marks(password)
        self._use(lambda keyring: keyring.set_password(*self._entry, password))
        if self.get() != password:
            raise Invalid(password=f"the keyring does not keep what it is given; {OTHER_WAYS}")

    def remove(self) -> bool:
        """Whether there was an entry to remove."""
        if stored := self.get() is not None:
            self._use(lambda keyring: keyring.delete_password(*self._entry))
        return stored

    def _use(self, action: Callable[[Any], T]) -> T:
        try:
            import keyring

            return self._timer.call(lambda: action(keyring), self.time_limit)
        except Overdue:
            cause = f"the keyring did not answer within {self.time_limit}s"
        except Exception as error:  # Each back end has errors of its own.
            cause = f"there is no usable keyring ({type(error).__name__})"
        raise Invalid(password=f"{cause}; {OTHER_WAYS}")
