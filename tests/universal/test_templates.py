"""Both templates against the Controller's rules, and the zips that carry them."""

import ast
import io
import json
import re
import struct
import zipfile

import pytest

from hana_xsa_task import __version__
from hana_xsa_task.settings.fields import FIELDS
from template import definition, packing

from ..controller import needs_uv
from ..rig import FIXTURES, ROOT

kinds = pytest.mark.parametrize("kind", ["extension", "script"])

# The keys that we use, of those that Universal Controller 7.9 knows, by their type.
TEMPLATE_KEYS = {
    str: "name description sysId minReleaseLevel templateType extension variablePrefix agentType "
    "logLevel sendVariables script scriptTypeWindows exitCodeProcessing exitCodes outputType "
    "outputConditionOperator outputConditionStrategy outputReturnType outputReturnSline "
    "outputReturnNline agentFieldsRestriction credentialFieldsRestriction "
    "environmentVariablesFieldsRestriction exitCodeProcessingFieldsRestriction "
    "automaticOutputRetrievalFieldsRestriction",
    bool: "retainSysIds useCommonScript",
    list: "environment commands fields",
}
FIELD_KEYS = {
    str: "name label hint sysId fieldMapping fieldType fieldValue textType booleanValueType "
    "choiceSortOption showIfField showIfFieldValue fieldRestriction",
    bool: "required requireIfVisible noSpaceIfHidden preserveOutputOnRerun extensionStatus "
    "formStartRow formEndRow preserveValueIfHidden choiceAllowEmpty",
    int: "formColumnSpan sequence",
    list: "choices",
}
CHOICE_KEYS = {
    str: "fieldValue fieldValueLabel sysId",
    bool: "useFieldValueForLabel",
    int: "sequence",
}
SLOTS = {"Text": 20, "Large Text": 4, "Boolean": 15, "Choice": 15, "Credential": 6, "Script": 4}


def committed(kind):
    return json.loads((ROOT / "template" / kind / "template.json").read_text())


def assert_keys(document, known):
    types = {key: kind for kind, keys in known.items() for key in keys.split()}
    for key, value in document.items():
        assert type(value) in (types[key], type(None)), key


@kinds
def test_the_committed_template_is_current(kind):
    assert committed(kind) == json.loads(definition.text(kind)), "run: python -m template"


@kinds
def test_a_template_keeps_the_controllers_rules(kind):
    template = committed(kind)
    assert_keys(template, TEMPLATE_KEYS)
    assert template["name"] != "SAP HANA XSA"
    assert re.fullmatch(r"\d+\.\d+\.\d+\.\d+", template["minReleaseLevel"])
    slots = {field["fieldMapping"]: field for field in template["fields"]}
    assert len(slots) == len({field["name"] for field in slots.values()}) == len(template["fields"])
    assert sum(field["extensionStatus"] for field in slots.values()) == (kind == "extension")
    for slot, field in slots.items():
        assert_keys(field, FIELD_KEYS)
        slot_type, number = slot.split(" Field ")
        assert 1 <= int(number) <= SLOTS[slot_type]
        assert field["fieldType"] == slot_type.split()[-1]
        assert re.fullmatch(r"[A-Za-z]\w{0,27}", field["name"])
        assert len(field["label"]) <= 40
        assert len(field["hint"] or "") <= 200
        for choice in field["choices"]:
            assert_keys(choice, CHOICE_KEYS)
        assert slot_type not in ("Boolean", "Choice") or field["fieldValue"] in values_of(field)
        if gate := field["showIfField"]:
            assert field["showIfFieldValue"] in values_of(slots[gate])
        assert not field["required"] if gate else not field["requireIfVisible"]
        if field["fieldRestriction"] != "No Restriction":
            assert (slot_type, kind) in [("Text", "extension"), ("Boolean", "extension")]


def values_of(field):
    boolean = field["fieldType"] == "Boolean"
    choices = [choice["fieldValue"] for choice in field["choices"]]
    return ["true", "false"] if boolean else choices + [None] * field.get("choiceAllowEmpty", 0)


def test_every_sys_id_is_well_formed_and_unique():
    ids = re.findall(r'"sysId": "(.*?)"', json.dumps([committed("extension"), committed("script")]))
    assert len(ids) == len(set(ids))
    assert all(re.fullmatch("[0-9a-f]{32}", each) for each in ids)


@kinds
@pytest.mark.parametrize(
    "release", sorted((FIXTURES / "released").glob("pins-*.json")), ids=lambda p: p.stem
)
def test_no_released_slot_or_sys_id_has_moved(kind, release):
    released, template = json.loads(release.read_text())[kind], committed(kind)
    fields = {field["name"]: field for field in template["fields"]}
    assert template["sysId"] == released["sysId"]
    for name, pin in released["fields"].items():
        assert (fields[name]["fieldMapping"], fields[name]["sysId"]) == (pin["slot"], pin["sysId"])
        choices = {choice["fieldValue"]: choice["sysId"] for choice in fields[name]["choices"]}
        assert choices.items() >= pin.get("choices", {}).items()


@kinds
def test_the_originals_form_comes_first_and_no_field_is_forgotten(kind):
    fields = committed(kind)["fields"]
    assert [field["label"] for field in fields[:9]] == [
        "Base URL for Job Scheduler REST API",
        "Set Recurring Job Schedules to Inactive",
        "Hana XSA Job Name",
        "Data",
        "Copy Data Parameter",
        "Data (JSON)",
        "Poll Interval",
        "JobScheduler Credentials",
        "Loglevel",
    ]
    assert {"60s", "180s", "360s"} <= set(values_of(fields[6]))
    absent = FIELDS.keys() - {field["name"] for field in fields}
    in_options = {"require_cron_off", "overlap_key", "max_return_code", "spool_dir"}
    assert absent == {"user", "password", "json", *in_options}


def test_the_launcher_is_python_3_7_and_every_variable_is_in_a_comment_after_its_end():
    script = committed("script")["script"]
    ast.parse(script, feature_version=(3, 7))
    code, values = script.split("sys.exit(main())")
    assert "${" not in code
    assert all(line.startswith("#") for line in values.splitlines() if line)


def members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.slow
@needs_uv
def test_the_extension_is_reproducible_complete_and_lean():
    name, content = packing.import_zip("extension")
    assert (name, content) == packing.import_zip("extension")
    assert name == f"unv_tmplt_hana_xsa_task-{__version__}.zip"
    package = members(content)
    assert struct.unpack(">II", package["template_icon.png"][16:24]) == (48, 48)
    archive = members(package["extension_archive.zip"])
    assert f'version: "{__version__}"' in archive["extension.yml"].decode()
    pinned = re.findall(r"(\S+)==(\S+)", (ROOT / "template/extension/requirements.txt").read_text())
    for platform, suffix in {
        "linux_x86_64": "x86_64-linux-gnu.so",
        "linux_aarch64": "aarch64-linux-gnu.so",
        "win_amd64": "win_amd64.pyd",
    }.items():
        files = members(archive[f"dep/hana_xsa_task-{__version__}-cp311-cp311-{platform}.whl"])
        assert any(name.startswith("pydantic_core/") and name.endswith(suffix) for name in files)
        assert len({name.split("/")[0] for name in files if ".dist-info/" in name}) == 1
        assert not [name for name in files if re.match("hana_xsa_task/(mock|cli)/|bin/", name)]
        for package, version in pinned:
            assert any(f"licenses/{package.replace('-', '_')}-{version}/" in name for name in files)
