"""Checking steps against their programs. SAP may pass over a parameter that it does not know."""

from typing import Any

from ...model.errors import Invalid
from ...output.text import listed
from .plans import Plan
from .xbp import Answer, Xbp, call, text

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
