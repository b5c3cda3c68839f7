"""The exported rules fire when SAP's do, as an independent cron library reads them."""

import calendar
import json
import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from itertools import product, takewhile

import pytest
from croniter import CroniterBadDateError, croniter
from hypothesis import given, settings
from hypothesis import strategies as st

from hana_xsa_task.export import rules
from hana_xsa_task.export.controller import Controller
from hana_xsa_task.export.dags import Airflow
from hana_xsa_task.export.rules import NotConvertible
from hana_xsa_task.export.target import Task
from hana_xsa_task.mock import cron as mock_cron
from hana_xsa_task.model.runs import ALWAYS
from hana_xsa_task.operations.to_export import ScheduleToExport

START = datetime(2031, 1, 1, tzinfo=timezone.utc)
NOW = START.timestamp()
DAYS = [START + timedelta(number) for number in range(4 * 365 + 1)]
WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
CONTROLLER = Controller(
    template="extension", connection={}, needs_key=False, agent="a", credential="c", key_script=None
)
AIRFLOW = Airflow(conn_id="xsa", system="hxehost", now=NOW)


def files_for(target, recurrence, due=None):
    rule = rules.parse(recurrence, ALWAYS, due, NOW).on_the_minute()
    schedule = ScheduleToExport("id", "", recurrence, "{}", ALWAYS, due, False)
    return target.define(Task("name", "job", schedule, rule, None)).files


def by_croniter(expression, end, **options):
    cron, found = croniter(expression, START - timedelta(seconds=1), **options), []
    with suppress(CroniterBadDateError):
        while (moment := cron.get_next(datetime)) < end:
            found.append(moment)
    return found


def on_airflow(files, end):
    [schedule] = re.findall(r"schedule=\w+\((.*), timezone", files["name.py"])
    return sorted(at for cron in json.loads(f"[{schedule}]") for at in by_croniter(cron, end))


def on_the_controller(files, end):
    found = []
    for trigger in (json.loads(text) for name, text in files.items() if "trigger" in name):
        if trigger["type"] == "triggerTime":
            assert (trigger["dateAdjective"], trigger["dateNouns"]) == ("Last", [{"value": "Day"}])
            hour, minute = map(int, trigger["time"].split(":"))
            found += by_croniter(f"{minute} {hour} L * *", end)
        else:
            keys = "minutes", "hours", "dayOfMonth", "month", "dayOfWeek"
            expression = " ".join(trigger[key] for key in keys)
            assert re.fullmatch(r"[0-9*,\- ]+", expression)
            found += by_croniter(expression, end, day_or=trigger["dayLogic"] == "Or")
    return sorted(found)


def field(values, *, steps=False, word=str):
    """Draw a field of SAP's cron, together with the values that SAP's documentation gives it."""
    one = st.sampled_from(values)
    ends = st.tuples(one, one).map(sorted)
    return st.one_of(
        st.just(("*", set(values))),
        st.lists(one, min_size=1, max_size=4).map(lambda v: (",".join(map(word, v)), set(v))),
        ends.map(lambda e: (f"{word(e[0])}:{word(e[1])}", set(range(e[0], e[1] + 1)))),
        st.tuples(ends, st.integers(1, 9)).map(
            lambda d: (
                f"{word(d[0][0])}:{word(d[0][1])}/{d[1]}",
                set(range(d[0][0], d[0][1] + 1, d[1])),
            )
        ),
        st.integers(1, 12).map(lambda n: (f"*/{n}", {v for v in values if v % n == 0}))
        if steps
        else st.nothing(),
    )


def is_meant(day, months, days, weekdays):
    """`weekdays` has numbers, or pairs of an occurrence in the month and a number."""
    in_month = calendar.Calendar().itermonthdates(day.year, day.month)
    dates = [each for each in in_month if each.month == day.month]
    alike = [each for each in dates if each.weekday() == day.weekday()]
    ways = {day.weekday(), (alike.index(day.date()) + 1, day.weekday())}
    ways |= {(-1, day.weekday())} if day.date() == alike[-1] else set()
    fits_day = day.day in days or (-1 in days and day.date() == dates[-1])
    return day.month in months and fits_day and bool(ways & weekdays)


OCCURRENCES = st.tuples(
    st.lists(st.sampled_from([1, 2, 3, 4, 5, -1]), min_size=1, max_size=2), st.integers(0, 6)
).map(lambda d: (",".join(f"{n}.{WEEKDAYS[d[1]]}" for n in d[0]), {(n, d[1]) for n in d[0]}))
LAST_DAYS = st.sampled_from([("-1", {-1}), ("15,-1", {15, -1}), ("30,-1", {30, -1})])
EVERY_DAY, EVERY_WEEKDAY = ("*", set(range(1, 32))), ("*", set(range(7)))
ANY_DAYS = field(range(1, 32)) | LAST_DAYS
ANY_WEEKDAYS = field(range(7), word=WEEKDAYS.__getitem__) | OCCURRENCES


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.just(("*", set(range(1, 13)))) | field(range(1, 13), steps=True),
    st.tuples(ANY_DAYS, st.just(EVERY_WEEKDAY))
    | st.tuples(st.just(EVERY_DAY), ANY_WEEKDAYS)
    | st.tuples(ANY_DAYS, ANY_WEEKDAYS),
)
def test_over_four_years_the_days_are_the_same(month, day_and_weekday):
    day, weekday = day_and_weekday
    text = f"* {month[0]} {day[0]} {weekday[0]} 2 30 0"
    meant = [each for each in DAYS if is_meant(each, month[1], day[1], weekday[1])]
    expected = [each.replace(hour=2, minute=30) for each in meant]
    end = DAYS[-1] + timedelta(1)
    in_review = rules.parse(f"cron {text}", ALWAYS, None, NOW).firings(NOW)
    stamps = [each.timestamp() for each in expected]
    assert list(takewhile(lambda at: at < end.timestamp(), in_review)) == stamps
    assert not stamps or mock_cron.next_firing(text, NOW) == stamps[0]
    is_plain = "-1" not in text and "*" in (day[0], weekday[0])
    for target, firings in ((AIRFLOW, on_airflow), (CONTROLLER, on_the_controller)):
        try:
            files = files_for(target, f"cron {text}")
        except NotConvertible:
            assert not is_plain
        else:
            assert not expected or firings(files, end) == expected


@settings(max_examples=40)
@given(field(range(24), steps=True), field(range(60), steps=True), st.integers(0, 59))
def test_the_times_of_day_are_the_same_to_the_minute(hour, minute, second):
    text = f"cron * * * * {hour[0]} {minute[0]} {second}"
    expected = sorted(START.replace(hour=h, minute=m) for h, m in product(hour[1], minute[1]))
    assert on_airflow(files_for(AIRFLOW, text), DAYS[1]) == expected
    assert on_the_controller(files_for(CONTROLLER, text), DAYS[1]) == expected


@settings(max_examples=40)
@given(st.sampled_from([n for n in range(5, 1441) if 1440 % n == 0]), st.integers(0, 86399))
def test_an_interval_keeps_the_time_of_its_next_firing(minutes, due_in):
    text, due = f"every {minutes} minutes", NOW + due_in
    expected = [START + timedelta(minutes=n) for n in range(due_in // 60 % minutes, 2880, minutes)]
    assert on_airflow(files_for(AIRFLOW, text, due), DAYS[2]) == expected
    assert on_the_controller(files_for(CONTROLLER, text, due), DAYS[2]) == expected


@given(st.lists(st.text("*/:,.-0123456789mon²", min_size=1, max_size=6), min_size=6, max_size=8))
def test_any_text_is_read_or_refused_with_a_reason(fields):
    with suppress(NotConvertible):
        assert rules.parse(f"cron {' '.join(fields)}", ALWAYS, None, NOW).times


@pytest.mark.parametrize(
    ("recurrence", "reason"),
    [
        ("cron * * * 2 0 0", "6 fields"),
        ("cron * * * * * * *", "more than once in a minute"),
        ("cron * * * * 2 0 0,30", "more than once in a minute"),
        ("cron * * 3:-2 * 2 0 0", "day 3:-2"),
        ("cron * * -2 * 2 0 0", "day -2"),
        ("cron * * * * 22:2 0 0", "hour 22:2"),
        ("cron * * * -2.sun 2 0 0", "weekday -2.sun"),
        ("cron * * * 1.mon,1.tue 2 0 0", "mixes weekdays"),
        ("cron * * * 1 2 0 0", "weekday 1"),
        ("cron * * * */2 2 0 0", "where that begins"),
        ("cron */2 * * * 2 0 0", "where that begins"),
        ("cron * * */2 * 2 0 0", "no next firing to check it by"),
        ("cron 2031,2033 * * * 2 0 0", "gaps"),
        ("cron * * * * 1:5/0 0 0", "hour 1:5/0"),
        ("cron * * * * 24 0 0", "hour 24"),
        ("every 7 hours", "does not fit evenly"),
        ("every 30 seconds", "does not fit evenly"),
        ("every 1 week", "does not fit evenly"),
        ("every now and then", "cannot be read"),
        ("recurring", "cannot be read"),
        ("every 2 hours", "no next firing"),
        ("daily at 4.40pm", "no next firing"),
    ],
)
def test_what_sap_leaves_open_or_no_minute_can_express_is_refused(recurrence, reason):
    with pytest.raises(NotConvertible, match=re.escape(reason)):
        rules.parse(recurrence, ALWAYS, None, NOW)


@pytest.mark.parametrize(
    ("text", "unix_reading", "our_reading"),
    [("* */3 10 * 9 0 0", (1, 10), (3, 10)), ("* * */2 * 9 0 0", (1, 1), (1, 2))],
)
def test_a_reading_that_sap_s_next_firing_contradicts_is_refused(text, unix_reading, our_reading):
    def read(month, day):
        due = START.replace(month=month, day=day, hour=9).timestamp()
        return rules.parse(f"cron {text}", ALWAYS, due, NOW)

    assert "not as in Unix cron" in read(*our_reading).notes[0]
    with pytest.raises(NotConvertible, match="but SAP says"):
        read(*unix_reading)
