"""`set` and `set_json`, and what other programs leave in a value."""

import json
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hana_xsa_task import Fields, Launch
from hana_xsa_task.model import data
from hana_xsa_task.model.errors import Invalid
from hana_xsa_task.settings import overrides

from ..rig import CRON, JOB, needs_descriptions

DATA = '{"period":3,"simulate":true,"plant":"0200","filter":{"company":"1000"},"ids":[1],"no":null}'


def sent(rig, *flags, **env):
    assert rig.run(*flags, **env).code == 0
    return rig.executions[-1].data


@pytest.mark.parametrize(
    ("flags", "old", "new"),
    [
        (["--set", "period=04"], '"period":3', '"period":4'),
        (["--set", "period=-.50"], '"period":3', '"period":-0.50'),
        (["--set", "period=0"], '"period":3', '"period":0'),
        (["--set", "simulate=False"], "true", "false"),
        (["--set", "plant=0100"], '"0200"', '"0100"'),
        (["--set", "plant=true"], '"0200"', '"true"'),
        (["--set", "plant=a=b"], '"0200"', '"a=b"'),
        (["--set", "filter.company=2000"], '"1000"', '"2000"'),
        (["--set-json", 'period="04"'], '"period":3', '"period":"04"'),
        (["--set-json", 'plant="${x}"'], '"0200"', '"${x}"'),
        (["--set-json", "ids=[1.10, 2]"], "[1]", "[1.10,2]"),
        (["--set-json", "filter.year=2031"], '"1000"', '"1000","year":2031'),
        (["--set-json", 'note=""'], "null", 'null,"note":""'),
    ],
)
def test_an_override_changes_one_value_of_given_or_copied_data(xsa, flags, old, new):
    rig = xsa(schedules=[CRON | {"data": DATA}])
    assert sent(rig, "--data", DATA, *flags) == DATA.replace(old, new)
    assert sent(rig, "--copy-data", *flags) == DATA.replace(old, new)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--set", "period=four"], "is a number in the data"),
        (["--set", "period=1,5"], "is a number in the data"),
        (["--set", "period=\u0663"], "is a number in the data"),
        (["--set", "simulate=0"], "is true or false in the data"),
        (["--set", "plant="], "is empty"),
        (["--set", "plant= "], "is empty"),
        (["--set", "ids=1"], "is a list"),
        (["--set", "filter=1"], "is an object"),
        (["--set", "no=1"], "is null"),
        (["--set", "perod=4"], 'the nearest is "period"'),
        (["--set", "Plant=4"], 'the nearest is "plant"'),
        (["--set", "company=4"], 'the nearest is "filter.company"'),
        (["--set", "'period=4'"], "has a quote"),
        (["--set-json", "Period=4"], "spell them alike"),
        (["--set-json", "plant=0100"], "is not valid JSON"),
        (["--set-json", "period=NaN"], "is not a JSON number"),
        (["--set-json", "other.key=1"], "could be one key with a dot"),
        (["--set-json", "period=4", "--set", "period=5"], "give it once"),
        (["--set-json", "filter={}", "--set", "filter.company=5"], "a value in it is set"),
    ],
)
@pytest.mark.parametrize("source", [["--data", DATA], ["--copy-data"]], ids=["given", "copied"])
def test_an_override_that_does_not_fit_exits_20_and_changes_nothing(xsa, source, flags, cause):
    rig = xsa(schedules=[CRON | {"data": DATA}])
    ran = rig.run(*source, *flags, "--deactivate-recurring")
    assert (ran.code, rig.writes) == (20, [])
    assert cause in ran.last


@needs_descriptions
def test_a_mistyped_key_does_not_run_the_job_with_the_old_value_on_any_system(either):
    rig = either(schedules=[CRON | {"data": {"date": "old"}}])
    ran = rig.run("--copy-data", "--set", "dat=new")
    assert (ran.code, rig.writes, 'the nearest is "date"' in ran.last) == (20, [], True)


def test_a_key_that_is_spelled_just_so_beats_a_path_and_two_paths_are_ambiguous(xsa):
    rig = xsa()
    both = '{"a.b":1,"a":{"b":1}}'
    assert sent(rig, "--data", both, "--set", "a.b=2") == '{"a.b":2,"a":{"b":1}}'
    assert rig.run("--data", '{"a.b":{"c":1},"a":{"b.c":1}}', "--set", "a.b.c=2").code == 20


def test_without_data_set_builds_texts_and_refuses_what_is_ambiguous(xsa):
    rig = xsa()
    lines = {"HANA_XSA_SET": "day = 04\r\nnote=a b\n", "HANA_XSA_SET_JSON": "test=false\nn=1.10"}
    assert sent(rig, **lines) == '{"day":"04","note":"a b","test":false,"n":1.10}'
    assert [rig.run("--set", item).code for item in ("a=true", "a=FALSE", "a.b=1")] == [20] * 3


def test_python_gives_data_as_a_mapping_and_plain_values(xsa):
    rig = xsa()
    fields = rig.fields(
        data={"period": 3, "rate": Decimal("1.10")},
        set={"period": "04"},
        set_json={"ids": [1, "2"], "note": "true", "no": None},
    )
    assert Launch(fields, clock=rig.clock).run().exit_code == 0
    assert rig.executions[0].data == (
        '{"period":4,"rate":1.10,"ids":[1,"2"],"note":"true","no":null}'
    )


@pytest.mark.parametrize("value", [float("nan"), date(2031, 3, 4), {1: 2}, {1}])
@pytest.mark.parametrize("field", ["data", "set_json"])
def test_python_values_that_json_cannot_hold_are_refused(field, value):
    with pytest.raises(ValueError, match=field):
        Fields(job_name=JOB, **{field: {"a": value}})


LEFTOVERS = ["${day}", "$(date)", "x-{{ ds }}", "'night'", '"night"', "\u201cnight\u201d"]


@pytest.mark.parametrize("text", LEFTOVERS)
def test_a_leftover_in_an_override_is_refused(xsa, text):
    rig = xsa()
    assert [rig.run("--set", item).code for item in (f"day={text}", f"{text}=4")] == [20, 20]
    assert not rig.actions
    with pytest.raises(ValueError, match="set"):
        Fields(job_name=JOB, set={"day": text})


@pytest.mark.parametrize("text", [*LEFTOVERS, "a-$DAY", "a-%DAY%", "%DATE:~0,4%", "a-%%ODATE"])
def test_a_leftover_in_a_launch_id_is_refused(xsa, text):
    rig = xsa()
    ran = rig.run("--launch-id", text)
    assert (ran.code, rig.actions, "--launch-id: " in ran.last) == (20, [], True)
    with pytest.raises(ValueError, match="launch_id"):
        Fields(job_name=JOB, launch_id=text)


@pytest.mark.parametrize("text", ["O'Neil", '"a" or "b"', "100%", "$5", "{a}"])
def test_what_only_resembles_a_leftover_is_text(xsa, text):
    assert json.loads(sent(xsa(), "--set", f"a={text}", "--launch-id", text)) == {"a": text}


KEYS = st.text("ab.", min_size=1, max_size=3)
SCALARS = st.booleans() | st.integers() | st.text(max_size=3) | st.none() | st.just([1])
OBJECTS = st.dictionaries(
    KEYS, st.recursive(SCALARS, lambda inner: st.dictionaries(KEYS, inner)), min_size=1
)
TEXTS = st.sampled_from(["true", "False", "007", "+1.50", "1e3", "x", "1.", "null", "[1]"])


def leaves(value, path=()):
    if not isinstance(value, dict) or not value:
        return {path: value}
    return {
        p: leaf for key, item in value.items() for p, leaf in leaves(item, (*path, key)).items()
    }


@pytest.mark.slow
@given(OBJECTS, TEXTS, st.data())
def test_set_changes_exactly_one_value_and_never_its_type(plain, text, draw):
    original = data.parse(json.dumps(plain))
    before = leaves(original)
    key = ".".join(draw.draw(st.sampled_from(list(before))))
    try:
        changed = overrides.apply({1: original}, {key: text}, {}, checkboxes=False)[1]
    except Invalid:
        changed = None
    assert leaves(original) == before
    if changed is not None:
        after = leaves(data.parse(data.dump(changed)))
        assert [(p, type(v)) for p, v in after.items()] == [(p, type(v)) for p, v in before.items()]
        different = [path for path in before if before[path] != after[path]]
        assert [".".join(path) for path in different] in ([key], [])
        meant = [value for path, value in after.items() if ".".join(path) == key]
        assert any(is_spelled(value, text) for value in meant)


def is_spelled(value, text):
    if isinstance(value, data.Number):
        return text[-1].isdigit() and Decimal(value) == Decimal(text)
    return value == text or str(value).lower() == text.lower()


def test_no_override_is_lost_in_a_line_break_or_behind_a_flag(xsa):
    rig = xsa()
    assert rig.run("--set", "day=4\nplant=5").code == 20
    assert rig.run("--set", "day=4", HANA_XSA_SET="plant=5").code == 20
    assert sent(rig, "--set", "day=4\r") == '{"day":"4"}'


def test_a_value_that_a_system_cannot_take_is_blamed_on_the_override_that_gave_it(abap):
    assert "--set-json: " in abap().run("--data", '{"P": "1"}', "--set-json", "Q=null").last


def test_a_key_that_the_data_lacks_is_told_how_to_be_added(xsa):
    ran = xsa().run("--data", '{"period": 1}', "--set", "year=2031")
    assert (ran.code, "To add a key, use --set-json" in ran.out) == (20, True)
