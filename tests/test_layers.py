"""Imports point one way, so that a new system needs no edit to the rules."""

import ast
from importlib.util import resolve_name

import pytest

from .rig import ROOT

FORBIDDEN = {
    "launch": {"systems", "transport", "operations", "cli", "universal", "mock"},
    "model": {"systems", "transport", "operations", "launch", "cli", "universal", "mock"},
    "operations": {"transport", "cli", "universal", "mock"},
    "systems": {"launch", "operations", "cli", "universal", "mock"},
    "transport": {"systems", "launch", "operations", "cli", "universal", "mock"},
    "mock": {"systems", "transport", "model", "launch"},
}


@pytest.mark.parametrize("layer", FORBIDDEN)
def test_a_layer_imports_only_what_lies_below_it(layer):
    imported = {
        resolve_name("." * node.level + (node.module or ""), package).split(".")[1]
        for path in (ROOT / "hana_xsa_task" / layer).rglob("*.py")
        for package in [".".join(path.relative_to(ROOT).parent.parts)]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.level and node.module
    }
    assert imported
    assert not imported & FORBIDDEN[layer]
