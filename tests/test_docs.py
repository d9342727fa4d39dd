"""The manual's commands, as they are written there, on less data and for one epoch."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers import uvqa
from universal_vqa import cli
from universal_vqa.config import load_config

ROOT = Path(__file__).parent.parent
FIRST = [ROOT / "README.md", ROOT / "docs/walkthrough.md"]  # the others use their runs
PAGES = list(dict.fromkeys([*FIRST, *sorted(ROOT.glob("docs/*.md"))]))
# A public release or a pretrained model, apart from SigLIP, which has a stand-in.
DOWNLOADS = re.compile(r"CLEVR_v1|clevr-dataset-gen|vqa2|gqa|cogent|coco|detector|rewriter|blip")
FULL_SIZE = re.compile(r"(ramen_clevr|universal)\.py(?!:)|dataset=clevr")  # on a public release
# A sweep and a server start processes, and have tests of their own.
ELSEWHERE = ("sweep", "serve")
PAGES.remove(EXTENDING := ROOT / "docs/extending.md")  # which has its own


def blocks(page):
    """Each shell block's `uvqa` commands, as lists of arguments."""
    for block in re.findall(r"```(?:ba)?sh\n(.*?)```", page.read_text(), re.DOTALL):
        text = block.replace("\\\n", " ").replace("python -m universal_vqa.main", "uvqa train")
        commands = re.findall(r"(?:^|&& |^srun )uvqa (.*)", text, re.MULTILINE)
        yield [shlex.split(command, comments=True) for command in commands]


def commands_without_downloads():
    """Each once, in the manual's order. A block's commands depend on each other, but for demos."""
    found = {}
    for block in (block for page in PAGES for block in blocks(page)):
        lines = {" ".join(command): command for command in block if command[0] not in ELSEWHERE}
        blocked = any(DOWNLOADS.search(line) or FULL_SIZE.search(line) for line in lines)
        found |= {line: c for line, c in lines.items() if not blocked or "demo" in line}
    return list(found.values())


def lessened(command):
    line = " ".join(command)
    if command[0] == "generate":
        return [*command, "--scenes=40"]
    if "siglip" in command:
        return [*command, "--from", ROOT / "tests/fixtures/tiny_siglip", "--grids=1,3"]
    if command[0] == "train":
        demo = ["--config.demo.scenes=40"] if "demo" in line else []
        return [*command, *demo, "--config.epochs=1", "--config.batch_size=16"]
    return command


def write_shop(folder):
    (folder / "shop").mkdir()
    tables = {"questions": ["image,question,answer"], "captions": ["image,caption"]}
    for i, colour in enumerate(["red", "green", "blue"] * 8):
        pixels = np.array(Image.new("RGB", (32, 32), colour))
        pixels[i] = 255
        Image.fromarray(pixels).save(folder / "shop" / f"{i}.jpg")
        tables["questions"].append(f"{i}.jpg,What color is the chair?,{colour}")
        tables["captions"].append(f"{i}.jpg,A cat is sitting on a {colour} chair.")
    for name, rows in tables.items():
        (folder / "shop" / f"{name}.csv").write_text("\n".join(rows))
    Image.new("RGB", (40, 30), "red").save(folder / "new.jpg")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_config_is_understood(page):
    for command in (command for block in blocks(page) for command in block):
        arguments = cli.parse(command)
        if command[0] == "train":
            load_config(arguments.config, arguments.overrides)


def test_commands_that_need_no_download_run(tmp_path, monkeypatch, pipeline):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNIVERSAL_VQA_DATA", str(tmp_path / "data"))
    write_shop(tmp_path)
    commands = commands_without_downloads()
    for command in commands:
        uvqa(*lessened(command))
    trained = [command for command in commands if command[0] == "train"]
    assert len(list(tmp_path.glob("runs/*/results.json"))) == len(trained) > 5


@pytest.mark.parametrize("page", [*PAGES, EXTENDING], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings}, file
