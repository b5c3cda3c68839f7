"""What one try of a task instance leaves for the next.

Clearing a task wipes its XComs and its state store, so this is a Variable. It exists only while
the outcome is open: once Airflow has recorded a success there is none, and that is how the next
try knows that somebody has cleared a green task.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

from airflow.sdk import Variable

from ..systems.markers import digest


@dataclass(frozen=True, kw_only=True)
class Memory:
    launch_id: str
    green: str | None = None
    """The schedule id of the success that was cleared, and is to be run again."""
    unfinished: str | None = None
    """The schedule id of a start whose end no try has seen."""
    reported: bool = False
    """A try has returned its success, but may have died before Airflow recorded it."""

    @classmethod
    def load(cls, launch_id: str) -> "Memory | None":
        """`Variable.get` takes an error of Airflow's API for absence, and `keys` does not."""
        key = _key(launch_id)
        return (
            cls(**Variable.get(key, deserialize_json=True)) if key in Variable.keys(key) else None
        )

    def save(self, **changes: Any) -> "Memory":
        changed = replace(self, **changes)
        about = "An open try of HanaXsaOperator. Without it, a retry may run the job again."
        Variable.set(_key(self.launch_id), asdict(changed), about, serialize_json=True)
        return changed


def forget(launch_id: str) -> None:
    Variable.delete(_key(launch_id))


def _key(launch_id: str) -> str:
    return f"hana_xsa_task.{digest(launch_id, 32)}"
