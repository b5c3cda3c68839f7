"""The fields of an operation: those of a launch, but with no need for a job."""

from ..settings.fields import Fields
from ..settings.kinds import Text


class OperatorFields(Fields):
    job_name: Text | None = None  # type: ignore[assignment]
