"""Every input, defined once. Flags, variables, the templates and the reference derive from here."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from . import data, leftovers
from .outcome import Invalid
from .text import ref, span
from .values import parse_duration, parse_url

DATA_SOURCES = ("data", "data_file", "copy_data", "copy_data_from")
ONLY_FOR = {
    "deactivate_recurring": "job-scheduler",
    "service_key": "job-scheduler",
    "job_user": "application-jobs",
}


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _path(value: object) -> object:
    # Windows' "Copy as path" adds the quotes.
    if isinstance(value, str) and not (value := value.strip().strip('"')):
        raise ValueError("is empty")
    return value


def _json_text(value: object) -> object:
    return data.from_python(value) if isinstance(value, Mapping) else value


def _pairs(value: object, form: str = "KEY=TEXT") -> object:
    """Items of that `form`, from a list or from the lines of one text."""
    if isinstance(value, str):
        value = [line.strip() for line in value.split("\n") if line.strip()]
    if not isinstance(value, list | tuple):
        return value
    pairs: dict[str, str] = {}
    for number, item in enumerate(value, 1):
        key, equals, text = str(item).partition("=")
        if not equals or not key.strip():
            raise ValueError(f"item {number} is not of the form {form}")
        if key.strip() in pairs:
            raise ValueError(f"gives the key {key.strip()!r} twice")
        # The space in `KEY = TEXT` belongs to the sign, not to the text.
        pairs[key.strip()] = text.lstrip(" ") if key.endswith(" ") else text
    return pairs


def _each(pairs: Mapping[str, Any], check: Callable[[Any], Any]) -> dict[str, Any]:
    """The pairs with their values passed through `check`, whose refusal then names the key."""
    checked = {}
    for key, value in pairs.items():
        part = "the key"
        try:
            leftovers.check_key(str(key))
            part = "the value of"
            checked[key] = check(value)
        except ValueError as error:
            raise ValueError(f"{part} {data.dump(str(key)[:100])} {error}") from None
    return checked


def _override_text(text: str) -> str:
    if not text.strip():
        raise ValueError(
            f'is empty: is a variable unset? To send that, give "" to {ref("set_json")}'
        )
    return leftovers.check_text(text)


def _plain_value(value: object) -> object:
    data.from_python(value)
    return value


def _json_value(text: str) -> object:
    try:
        return data.parse_value(text)
    except ValueError as error:
        raise ValueError(f"{error} (a text needs double quotes that the shell keeps)") from None


def _json_pairs(value: object) -> object:
    """A mapping holds plain values; anything else is KEY=JSON items."""
    if isinstance(value, Mapping):
        return _each(value, _plain_value)
    pairs = _pairs(value, "KEY=JSON")
    return _each(pairs, _json_value) if isinstance(pairs, dict) else pairs


_Lower = BeforeValidator(_lower)
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
Verbatim = Annotated[str, StringConstraints(min_length=1)]
Switch = Annotated[bool, _Lower]
File = Annotated[Path | str, BeforeValidator(_path)]
Duration = Annotated[float, BeforeValidator(parse_duration)]
Period = Annotated[Duration, Field(gt=0)]
Pairs = Annotated[
    dict[Text, Annotated[str, StringConstraints(min_length=0)]],
    BeforeValidator(_pairs),
    AfterValidator(lambda pairs: _each(pairs, _override_text)),
]
JsonPairs = Annotated[dict[Text, Any], BeforeValidator(_json_pairs)]
JsonText = Annotated[Verbatim, BeforeValidator(_json_text)]
Level = Annotated[
    Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"],
    BeforeValidator(lambda value: str(value).strip().upper()),
]


class Connection(BaseModel):
    """The fields that every command needs. Durations are seconds, or text such as `15m`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True
    )

    system: Annotated[Literal["job-scheduler", "application-jobs"], _Lower] = Field(
        default="job-scheduler",
        description="The Job Scheduler of XSA and BTP, or ABAP application jobs.",
    )
    base_url: Annotated[Text, AfterValidator(parse_url)] | None = Field(
        default=None,
        description="The scheduler's address, such as https://hxehost:51029. "
        "Required, unless a service key has it.",
    )
    user: Text | None = Field(
        default=None, description="The user of the scheduler's service instance."
    )
    password: Verbatim | None = Field(
        default=None,
        repr=False,
        exclude=True,
        description="The user's password. Without it, the keyring is asked, then the terminal.",
    )
    service_key: File | None = Field(
        default=None,
        description="A file with a service key or a VCAP_SERVICES value, "
        "in place of the URL, user and password.",
    )
    ca_bundle: File | None = Field(
        default=None,
        description="A PEM file of a private certificate authority, "
        "trusted in place of the system's trust store.",
    )
    insecure: Switch = Field(
        default=False,
        description="Allow unverified TLS, and plain HTTP to a host other than loopback.",
    )
    request_timeout: Period = Field(
        default=30, description="The limit on one whole request, however slowly its reply arrives."
    )
    outage_timeout: Duration = Field(
        default=900,
        description="How long an unreachable or unreadable scheduler is tried in one stretch. "
        "At first contact, at most 20s.",
    )
    # BaseModel has a method called `json`.
    as_json: Switch = Field(
        default=False, alias="json", description="Print exactly one JSON document."
    )
    log_level: Level = Field(
        default="INFO", description="How much goes to standard error. DEBUG shows parameter values."
    )

    @model_validator(mode="after")
    def _fits_the_system(self) -> "Connection":
        for name, system in ONLY_FOR.items():
            if getattr(self, name, None) and self.system != system:
                raise ValueError(f"{name}: applies only when {ref('system')} is {system}")
        return self


class Fields(Connection):
    """The fields of a launch. A wrong one raises pydantic's ValidationError, a ValueError."""

    job_name: Text = Field(description="The job's name; for application jobs, the job template.")
    job_user: Text | None = Field(
        default=None, description="The business user that an application job runs as."
    )
    data: JsonText | None = Field(
        default=None, repr=False, description="The job's parameters: a JSON object, as text."
    )
    data_file: File | None = Field(
        default=None, description="A file with the job's parameters; - is standard input."
    )
    copy_data: Switch = Field(
        default=False,
        description="Take the parameters of the job's own schedules, if they all agree.",
    )
    copy_data_from: Text | None = Field(
        default=None,
        description="Take the parameters of the schedule with this id or description. "
        "@last is the last in the Job Scheduler's list that no Controller task created.",
    )
    set: Pairs = Field(
        default={},
        repr=False,
        description="KEY=TEXT replaces a parameter and keeps its type; a dotted key reaches into "
        "an object. Repeat the flag, or give one to a line.",
    )
    set_json: JsonPairs = Field(
        default={},
        repr=False,
        description="KEY=JSON sends exactly that value, and may add a key or change a type. "
        "Repeat the flag, or give one to a line.",
    )
    deactivate_recurring: Switch = Field(
        default=False, description="Switch off the job's active recurring schedules first."
    )
    poll_interval: Period = Field(default=60, description="The longest gap between two polls.")
    min_poll_interval: Period = Field(
        default=0.5,
        description="The shortest gap between two polls, never above the longest. "
        "Set both alike for fixed polling.",
    )
    launch_id: Annotated[Text, AfterValidator(leftovers.check_launch_id)] | None = Field(
        default=None,
        description="Names one launch across re-runs, so that a re-run attaches to its run or "
        "restarts a failed one. Random if not given.",
    )
    run_again: Switch = Field(
        default=False,
        description="With a launch id: start a new attempt after any finished one. "
        "Do not leave it on for automatic retries.",
    )
    run_again_after: Text | None = Field(
        default=None,
        description="Start a new attempt after the one with this schedule id, whatever its "
        "result. It is safe to leave on for retries.",
    )
    if_running: Annotated[Literal["wait", "fail", "skip", "allow"], _Lower] = Field(
        default="wait",
        description="If another run of the job is live: wait for it, fail with 21, "
        "skip with 0, or allow both.",
    )
    wait: Switch = Field(
        default=True,
        description="Follow the run to its end. If off, return once the schedule exists.",
    )
    dry_run: Switch = Field(
        default=False, description="Connect, check and print what would be done. Write nothing."
    )
    queue_timeout: Duration = Field(
        default=6 * 3600, description="How long to wait for other runs and launches; then exit 21."
    )
    start_timeout: Period = Field(
        default=1800,
        description="How long to wait for the schedule to fire; then withdraw it and exit 1.",
    )
    timeout: Period | None = Field(
        default=None,
        description="The limit on the whole task: exit 21 while queuing, "
        "1 if the schedule was withdrawn, else 22.",
    )
    stale_after: Period = Field(
        default=7 * 86400, description="A RUNNING record older than this is taken for dead."
    )

    @model_validator(mode="after")
    def _has_one_source_of_data(self) -> "Fields":
        given = [name for name in DATA_SOURCES if getattr(self, name)]
        if len(given) > 1:
            others = " and ".join(map(ref, given[1:]))
            raise ValueError(f"{given[0]}: excludes {others}; give only one")
        return self


FIELDS = {info.alias or name: info for name, info in Fields.model_fields.items()}
Model = TypeVar("Model", bound=Connection)


@cache
def kind(name: str) -> Literal["switch", "choice", "file", "duration", "text"]:
    annotation = FIELDS[name].annotation
    if annotation is bool:
        return "switch"
    if choices(name):
        return "choice"
    return (
        "file"
        if "Path" in str(annotation)
        else "duration"
        if "float" in str(annotation)
        else "text"
    )


@cache
def choices(name: str) -> tuple[str, ...]:
    annotation = FIELDS[name].annotation
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def default_text(name: str) -> str | None:
    """A field's default as a user would type it."""
    default = FIELDS[name].default
    if kind(name) == "switch":
        return str(default).lower()
    if kind(name) == "duration" and default:
        return f"{default}s" if default <= 60 else span(default)
    return default if isinstance(default, str) else None


def parse(model: type[Model], values: Mapping[str, Any]) -> Model:
    """Validate what a user typed, or raise Invalid with a cause for each bad field."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise Invalid(**dict(map(_cause, error.errors()))) from None


def _cause(problem: Mapping[str, Any]) -> tuple[str, str]:
    if problem["type"] == "value_error":
        # A check of the whole model has no location, and begins with its field's name.
        cause = str(problem["ctx"]["error"])
        name, _, rest = cause.partition(": ")
        return (problem["loc"][0], cause) if problem["loc"] else (name, rest)
    plain = {
        "missing": "is required",
        "string_too_short": "is empty",
        "string_unicode": "holds bytes that are not text in this system's encoding",
        "bool_parsing": "must be true or false",
        "greater_than": "must be longer than 0s",
    }
    general = problem["msg"].replace("Input should", "must").replace("String should", "must")
    return problem["loc"][0], plain.get(problem["type"], general)
