"""Claims in a file of this user on this machine, because the API has no place for one.

The file has a claim's marker on each line. It only adds protection: a re-run needs none of it.
"""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from ...model.errors import Failure
from ...model.runs import Reservation
from ...timing.timer import Overdue, Timer
from .. import markers

_TIME_LIMIT = 5


class ClaimFile:
    """The claims on one template of one system and client. Each method may raise Failure."""

    def __init__(self, base_url: str, template: str, timer: Timer) -> None:
        address = urlsplit(base_url)
        client = parse_qs(address.query).get("sap-client", [""])[0]
        self._name = markers.digest(f"{address.netloc} {client} {template}", 32)
        self._timer = timer

    def read(self) -> list[Reservation]:
        return self._use(None)

    def add(self, claim: Reservation) -> None:
        self._use(lambda claims: [*claims, claim])

    def remove(self, claim: Reservation) -> None:
        self._use(lambda claims: [each for each in claims if each.owner != claim.owner])

    def _use(
        self, change: Callable[[list[Reservation]], list[Reservation]] | None
    ) -> list[Reservation]:
        try:
            path = Path.home() / ".hana-xsa-task" / "claims" / self._name
        except RuntimeError:
            what = "This user has no home folder for the claim file."
            raise Failure(what, "Set HOME to a folder that it can write.") from None
        try:
            return self._timer.call(lambda: _under_lock(path, change), _TIME_LIMIT)
        except (OSError, RuntimeError, Overdue) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise Failure(f"The claim file in ~/.hana-xsa-task cannot be used ({cause}).") from None


def _under_lock(
    path: Path, change: Callable[[list[Reservation]], list[Reservation]] | None
) -> list[Reservation]:
    if not change and not path.exists():
        return []
    from filelock import FileLock

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock"), timeout=_TIME_LIMIT - 1, poll_interval=0.005):
        lines = path.read_text("ascii", "replace").splitlines() if path.exists() else []
        claims = [claim for line in lines if (claim := markers.claim_in(line, path.name))]
        if change and (claims := change(claims)):
            # Replaced in one step, so that a kill cannot take the claims of others with it.
            path.with_suffix(".new").write_text("\n".join(map(markers.of_claim, claims)), "ascii")
            path.with_suffix(".new").replace(path)
        elif change:
            path.unlink(missing_ok=True)
        return claims
