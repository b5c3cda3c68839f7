"""The docs keep up with the code."""

import json
import re
import shlex

import pytest

from docs import generate
from hana_xsa_task.cli.commands import program
from hana_xsa_task.mock import FakeClock, MockScheduler, Scenario, scenario

from .rig import ROOT, XSA, Rig

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", read(name), re.DOTALL)


def test_the_reference_is_current():
    assert read("reference.md") == generate.text(), "run: python -m docs.generate"


def anchors(page):
    """The anchors that GitHub makes of a page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading_that_exist(page):
    for link in re.findall(r"\]\((?!http)([^)]+)", page.read_text(encoding="utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_use_flags_that_exist(page):
    text = page.read_text(encoding="utf-8").replace("\\\n", " ")
    for name, rest in re.findall(r"hana-xsa-task (\w+) ([^\n`|]*)", text):
        if command := program.commands.get(name):
            known = {flag for each in command.params for flag in each.opts + each.secondary_opts}
            assert set(re.findall(r"--[a-z-]+", rest)) <= known | {"--help"}


def test_the_mocks_page_names_every_setting_and_its_examples_work():
    models = [Scenario, scenario.JobPlan, scenario.SchedulePlan, scenario.PastRun]
    for model in [*models, scenario.Quirks, scenario.Fault]:
        assert [name for name in model.model_fields if f"`{name}`" not in read("mock.md")] == []
    [example] = blocks("mock.md", "json")
    assert json.loads(example) == json.loads((ROOT / "fixtures/scenarios/night.json").read_text())
    [rehearsal] = blocks("mock.md", "python")
    exec(rehearsal, {})


def test_the_guide_leads_from_first_contact_to_the_way_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = "".join(blocks("guide.md", "sh")).replace("\\\n", " ").splitlines()
    with MockScheduler(clock=FakeClock()) as mock:
        rig = Rig(mock, XSA)
        rig.env = {"HANA_XSA_SERVICE_KEY": "key.json"}
        (tmp_path / "key.json").write_text(json.dumps(mock.service_key()))
        for line in (line for line in lines if line.startswith("hana-xsa-task ")):
            code = re.search(r"# Exits (\d+)", line)
            ran = rig.cli(*shlex.split(line, comments=True)[1:])
            assert ran.code == (int(code[1]) if code else 0), line
        assert "Switched on schedule" in ran.out
        assert [run.result for run in mock.executions] == ["SUCCESS", "ERROR", "SUCCESS"]
