import ast
import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCES = [*ROOT.glob("universal_vqa/**/*.py"), *ROOT.glob("data_prep/**/*.py")]
# Each may use only those in earlier rows.
LAYERS = [
    {"errors"},
    {"files", "plugins"},
    {"scoring", "layers"},
    {"hub", "models", "parallel"},
    {"text", "vision", "config"},
    {"data", "defaults"},
    {"checkpoints"},
    {"inference"},
    {"data_prep"},
    {"evaluation"},
    {"tasks"},
    {"training"},
    {"reporting"},
    {"serving", "sweeps"},
    {"cli"},
    {"main", "__main__", "__init__"},
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}
NAME_IN_A_STRING = re.compile(r"(universal_vqa|data_prep)(\.\w+)+(:\w+)?")
# The names of format 1 are translated and never imported.
TRANSLATED = ROOT / "universal_vqa/checkpoints/migration.py"


def imports(source):
    """Also modules that are named in a string, to be imported later."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)
        elif isinstance(node, ast.Constant) and NAME_IN_A_STRING.fullmatch(str(node.value)):
            yield node.value.partition(":")[0].split(".")


def part_of(name):
    return {"data_prep": "data_prep", "universal_vqa": "".join(name[1:2])}.get(name[0])


def upward_imports(part, source):
    used = {part_of(name) for name in imports(source)} & LEVELS.keys() - {part}
    return {other for other in used if LEVELS[other] >= LEVELS[part]}


def test_imports_point_one_way():
    for path in set(SOURCES) - {TRANSLATED}:
        part = part_of(path.relative_to(ROOT).with_suffix("").parts)
        assert not upward_imports(part, path.read_bytes()), path


def test_a_name_in_a_string_counts_as_an_import():
    assert upward_imports("inference", 'reader = "data_prep.scenes.labels:read"') == {"data_prep"}


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        r
        for name, extra in project["optional-dependencies"].items()
        for r in extra
        if name != "dev"
    ]
    declared = {
        re.match(r"[\w-]+", r)[0].lower().replace("_", "-")
        for r in project["dependencies"] + extras
    }
    owners = metadata.packages_distributions()
    imported = {name[0] for path in SOURCES for name in imports(path.read_bytes())}
    for module in imported - sys.stdlib_module_names - {"universal_vqa", "data_prep"}:
        assert {owner.lower().replace("_", "-") for owner in owners[module]} & declared, module


@pytest.mark.parametrize("command", ["", "prepare", "train", "score"])
def test_help_starts_no_heavy_library(command):
    program = f"from universal_vqa.cli import main; main('{command} --help'.split())"
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", program], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "usage: uvqa" in done.stdout and "argparse" in loaded
    assert not loaded & {"jax", "tensorflow_datasets"}
