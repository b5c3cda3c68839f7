"""What a run is made of: the steps in the user's data, or those of a job that is copied.

The text that `encode` writes is what a marker's digest is taken of, so it must never change.
"""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from ...model import data as job_data
from ...model.data import Data, Steps
from ...model.errors import Invalid
from ...text import invisible_character, listed
from .. import abap_parameters
from .reader import Step, Stored
from .xbp import Answer, Xbp, call, text

_LIMITS = {"program": 40, "variant": 14, "server": 20}
_LONGEST_NAME, _LONGEST_VALUE, _MOST_STEPS = 8, 45, 99
_OF_A_STEP = ("program", "variant", "parameters")
_OF_A_JOB = ("class", "server")


class Plan(NamedTuple):
    """A start's parameters, parsed. A step without a user gets the default one."""

    steps: list[Step]
    selections: list[dict[str, abap_parameters.Ranges]]
    """The parameters of each step."""
    job_class: str
    server: str
    copy_of: str | None

    @classmethod
    def parse(cls, text: str) -> "Plan":
        plan = json.loads(text)
        steps = [
            Step(s["program"], s.get("variant", ""), s.get("user", ""), not s.get("external"))
            for s in plan["steps"]
        ]
        selections = [step.get("parameters", {}) for step in plan["steps"]]
        return cls(
            steps, selections, plan.get("class", ""), plan.get("server", ""), plan.get("copy_of")
        )


class _Copy(dict[str, Any]):
    """The data of a job that exists, which no user's data can pass for."""


class _Steps(dict[int, Data]):
    """The parameters of each step, which overrides change, with the `rest`, which they cannot."""

    rest: Data


def data_of(job: Stored) -> Data:
    def shown(step: Step) -> Data:
        named = {"program": step.program, "variant": step.variant, "user": step.user}
        return _given(named | {"external": not step.is_abap})

    rest = _given({"class": job.head.job_class, "server": job.head.server})
    return _Copy(copy_of=job.head.id, steps=list(map(shown, job.steps)), **rest)


def split(data: Data) -> Steps:
    """A ValueError quotes no parameter's value."""
    if isinstance(data, _Copy):  # Two models agree if all of this does.
        steps = _Steps(enumerate([{key: data.get(key) for key in _OF_A_JOB}, *data["steps"]]))
        steps.rest = dict(data)
        return steps
    given = _steps_in(data)
    steps = _Steps((number, _parameters(step)) for number, step in enumerate(given, 1))
    steps.rest = {"steps": [_names(step, "program", "variant") for step in given]}
    steps.rest |= _names(data, *_OF_A_JOB)
    if steps.rest.get("class", "C") not in ("A", "B", "C"):
        raise ValueError("has a class other than A, B or C")
    return steps


def encode(steps: Steps) -> str | None:
    if not isinstance(steps, _Steps):
        return None
    plan = steps.rest
    if "copy_of" not in plan:
        whole = [_with(step, steps[number]) for number, step in enumerate(plan["steps"], 1)]
        plan = plan | {"steps": whole}
    job_data.check_size(text := job_data.dump(plan))
    return text


def with_users(text: str, user_of: Callable[[Step], str]) -> str:
    """Return the text of a plan with the user that each step will run as."""
    document = json.loads(text)
    for shown, step in zip(document["steps"], Plan.parse(text).steps, strict=True):
        shown["user"] = user_of(step)
    return job_data.dump(document)


def _steps_in(data: Data) -> list[Data]:
    has_list = "steps" in data
    steps = data["steps"] if has_list else [{k: v for k, v in data.items() if k not in _OF_A_JOB}]
    if not has_list and "program" not in data:
        raise ValueError(
            'needs "program" or "steps"; parameters go in "parameters". To run a copy of the '
            "model job, give no data"
        )
    if has_list:
        _allow(data, "steps", *_OF_A_JOB)
    if not isinstance(steps, list) or not 0 < len(steps) <= _MOST_STEPS:
        raise ValueError(f'must have "steps" as a list of 1 to {_MOST_STEPS} objects')
    for number, step in enumerate(steps, 1):
        if not isinstance(step, dict) or "program" not in step:
            raise ValueError(f'needs an object with a "program" as step {number}')
        _allow(step, *_OF_A_STEP)
    return steps


def _allow(data: Data, *keys: str) -> None:
    for key in data.keys() - set(keys):
        raise ValueError(f"has the key {job_data.dump(key[:60])} where only {', '.join(keys)} fit")


def _names(data: Data, *keys: str) -> Data:
    """SAP keeps these in capitals, but for a server's."""
    names = {}
    for key in filter(data.__contains__, keys):
        name, limit = data[key], _LIMITS.get(key, 1)
        if not isinstance(name, str) or not 0 < abap_parameters.length(name.strip()) <= limit:
            raise ValueError(f'needs a text of 1 to {limit} characters as "{key}"')
        if character := invisible_character(name.strip()):
            raise ValueError(f'has the invisible character {character} in "{key}"')
        names[key] = name.strip() if key == "server" else name.strip().upper()
    return names


def _parameters(step: Data) -> Data:
    if not isinstance(given := step.get("parameters", {}), dict):
        raise ValueError('must have "parameters" as an object')
    first, *others = [*abap_parameters.split(given).values()] or [{}]
    if others:
        raise ValueError('has "parameters" of several steps in one; give each step its own')
    return first


def _with(step: Data, parameters: Data) -> Data:
    """Parameters would replace the variant or merge with it: SAP does not say which."""
    if parameters and "variant" in step:
        raise ValueError(f"gives {step['program']} a variant and parameters; give one or the other")
    selections = job_data.unique(
        [
            (
                abap_parameters.checked_name(name.strip().upper(), _LONGEST_NAME),
                abap_parameters.ranges(name, value, _LONGEST_VALUE),
            )
            for name, value in parameters.items()
        ]
    )
    return step | _given({"parameters": selections})


def _given(values: Data) -> Data:
    return {key: value for key, value in values.items() if value}


_MOST_NAMED = 20


class Screens:
    def __init__(self, xbp: Xbp) -> None:
        self._xbp = xbp
        self._kinds: dict[str, dict[str, str]] = {}

    def selections(self, plan: Plan) -> list[list[dict[str, str]]]:
        """Each step's SELINFO table, or Invalid."""
        steps = list(zip((step.program for step in plan.steps), plan.selections, strict=True))
        if unread := sorted({program for program, given in steps if given} - self._kinds.keys()):
            asked = [call("READ_SELSCREEN", PROGRAM=program) for program in unread]
            screens = self._xbp.ask(asked, lambda *answers: list(map(_fields, answers)))
            self._kinds |= dict(zip(unread, screens, strict=True))
        return [
            [row for name in given for row in self._rows(program, name, given[name])]
            for program, given in steps
        ]

    def blank_fields(self, plan: Plan) -> list[str]:
        """Warnings. Parameters make a temporary variant, which has none of the defaults."""
        return [
            f"These fields of {step.program} stay blank, whatever their defaults: "
            f"{listed(blank, most=_MOST_NAMED)}."
            for step, given in zip(plan.steps, plan.selections, strict=True)
            if given
            and (blank := [name for name in self._kinds[step.program] if name not in given])
        ]

    def check_names(self, plan: Plan) -> None:
        """A real launch needs none of this: SAP refuses such a step before anything can run."""
        for program, variant, *_ in dict.fromkeys(plan.steps):
            asked = [
                call("REPORT_SEARCH", REPORT=program, COUNT=10),
                call("VARIANT_INFO_GET", ABAP_PROGRAM_NAME=program, VARIANT_SELECT_OPTION="A"),
            ]
            programs, variants = self._xbp.ask(
                asked,
                lambda a, b: (
                    _column(a, "REPORTS", "NAME"),
                    _column(b, "ABAP_VARIANT_TABLE", "VARIANT"),
                ),
            )
            if program not in programs:
                raise Invalid(parameters=f"SAP has no program {program}")
            if variant and variant not in variants:
                has = listed(variants, most=_MOST_NAMED) or "none"
                raise Invalid(parameters=f"{program} has no variant {variant}; it has {has}")

    def _rows(self, program: str, name: str, ranges: list[dict[str, str]]) -> list[dict[str, str]]:
        if not (kind := self._kinds[program].get(name)):
            has = listed(list(self._kinds[program]), most=_MOST_NAMED) or "none"
            raise Invalid(parameters=f"{program} has no field {name}; it has {has}")
        is_one_value = [(r["SIGN"], r["OPTION"], r["HIGH"]) for r in ranges] == [("I", "EQ", "")]
        if kind == "P" and not is_one_value:
            raise Invalid(parameters=f"{name} of {program} takes one value, not a list or a range")
        return [{"SELNAME": name, "KIND": kind} | each for each in ranges]


def _fields(answer: Answer) -> dict[str, str]:
    """The kind of each field: P for a parameter, S for a selection. Other rows only lay it out."""
    if (refusal := answer.refusal) and refusal.code.startswith("XM/"):
        raise Invalid(parameters=f"SAP cannot read the selection screen: {refusal.said}")
    kinds = {text(row["SELNAME"]): text(row["KIND"]) for row in answer["SELSCREEN_INFO"]}
    return {name: kind for name, kind in kinds.items() if kind in ("P", "S")}


def _column(answer: Answer, table: str, name: str) -> list[str]:
    finds_none = answer.refusal and answer.refusal.code.startswith("XM/")
    rows: list[Any] = [] if finds_none else answer[table]
    return [text(row[name]) for row in rows]
