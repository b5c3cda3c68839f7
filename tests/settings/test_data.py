"""A job's parameters: read, checked and passed on."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hana_xsa_task.model import data

from ..rig import FIXTURES

TEXT = (FIXTURES / "parameters" / "close.json").read_text(encoding="utf-8")
SENT = (
    '{"period":"2031-03","company":"Müller & Söhne","id":7615917337495251231,"rate":1.10,'
    '"sum":12345678901234567.89,"ledgers":["0L","2L"],"test":false}'
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_arrives_key_for_key_and_digit_for_digit_however_it_was_saved(
    xsa, tmp_path, encoding
):
    path = tmp_path / "close.json"
    path.write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    rig = xsa()
    ran = rig.run("--data-file", path)
    assert (ran.code, rig.executions[0].data) == (0, SENT)
    assert "Söhne" not in ran.everything


def test_parameter_values_are_shown_at_debug(xsa):
    assert "Söhne" in xsa().run("--data", TEXT, "--log-level", "debug").err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n  "a": "hush",\n  "b" 2\n}', "line 3, column 7"),
        (b'{"a": "NaN",\n "b": NaN}', "line 2, column 7: NaN"),
        (b'{"a": -Infinity}', "column 7: -Infinity"),
        (b'{"a": {"b": "hush", "b": 2}}', 'the key "b" twice'),
        (b'["hush"]', "must be a JSON object"),
        (b" \r\n", "is empty"),
        (b'{"a":' * 101 + b"1" + b"}" * 101, "deeper than 100"),
        (b"[" * 500_000, "deeper than 100"),
        (b'{"a": "' + b'\\"' * 400_000, "Unterminated string"),
        (b'{"a": "' + b"x" * 102_400 + b'"}', "100 KB"),
        (b" " * (2 << 20), "larger than 1 MB"),
        ('{\n"a": "Söhne"}'.encode("cp1252"), "line 2 of"),
        ("{\u201ca\u201d: 1}".encode(), "straight double quotes"),
        (b'{"a": 1,\n}', "trailing comma"),
        (b"// for March\n{}", "no comments"),
        (b"```json\n{}\n```", "code fence"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_exits_20_with_its_cause_before_any_request(xsa, tmp_path, content, cause):
    path = tmp_path / "bad.json"
    path.write_bytes(content)
    rig = xsa()
    ran = rig.run("--data-file", path)
    assert (ran.code, rig.actions) == (20, [])
    assert "--data-file" in ran.last
    assert cause in ran.last
    assert "hush" not in ran.everything


def test_data_at_the_limits_is_sent(xsa):
    rig = xsa()
    assert rig.run("--data", '{"a":' * 100 + "9" * 5000 + "}" * 100).code == 0
    assert rig.run("--data", json.dumps({"a": "x" * 102_200})).code == 0


NUMBERS = st.from_regex(
    r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,3})?", fullmatch=True
)
STRINGS = st.text().map(lambda text: json.dumps(text, ensure_ascii=False))


def objects(values):
    members = st.dictionaries(STRINGS, values, max_size=4)
    return members.map(lambda found: "{" + ",".join(map(":".join, found.items())) + "}")


VALUES = st.recursive(
    NUMBERS | STRINGS | st.sampled_from(["true", "false", "null", '"NaN"', r'"\ud800"']),
    lambda inner: objects(inner) | st.lists(inner, max_size=4).map(lambda x: f"[{','.join(x)}]"),
    max_leaves=8,
)


@given(objects(VALUES))
def test_any_compact_object_is_passed_on_as_written(text):
    assert data.dump(data.parse(text)) == text


@given(st.text('{}[]":,\\ 1eNaI-.tru\n'))
def test_any_text_is_either_read_as_json_reads_it_or_refused_with_a_cause(text):
    try:
        read = data.parse(text)
    except ValueError as error:
        read = str(error)
    assert read if isinstance(read, str) else json.loads(data.dump(read)) == json.loads(text)
