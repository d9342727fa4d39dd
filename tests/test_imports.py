import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "universal_vqa"
EVERYWHERE = {"errors", "files"}
# Each of these may use only what it names.
MAY_IMPORT = {
    "scoring": set(),
    "layers": set(),
    "hub": {"layers"},
    "text": {"layers", "hub"},
    "models": {"layers"},
    "vision": {"layers", "hub"},
    "data": {"text"},
}
# Each of these may use all of the above, and those before it.
UPWARDS = [
    *("config", "defaults", "recipes", "caption_recipes", "training", "extraction", "inference"),
    *("reporting", "sweeps", "cli", "main", "__main__", "__init__"),
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_one_way():
    allowed = dict.fromkeys(EVERYWHERE, EVERYWHERE) | MAY_IMPORT
    allowed |= {part: {*MAY_IMPORT, *UPWARDS[:place]} for place, part in enumerate(UPWARDS)}
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        used = {name[1] for name in imports(path) if name[0] == "universal_vqa" and name[1:]}
        assert used <= {part} | allowed[part] | EVERYWHERE, path


def test_only_commands_import_data_prep():
    importers = [p for p in PACKAGE.rglob("*.py") if any(n[0] == "data_prep" for n in imports(p))]
    assert {path.parent.name for path in importers} == {"cli"}


@pytest.mark.parametrize("command", ["", "prepare", "train", "score"])
def test_help_starts_no_heavy_library(command):
    program = f"from universal_vqa.cli import main; main('{command} --help'.split())"
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", program], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "usage: uvqa" in done.stdout and "argparse" in loaded
    assert not loaded & {"jax", "tensorflow_datasets"}
