"""Passwords in the system keyring, under the service `hana-xsa-task:<base URL>` and the user."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..model.errors import Invalid
from ..output.text import ref
from ..timing.timer import Overdue, Timer
from .auth import without_file_marks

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
