"""docs/sharing.md, as it is written."""

import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from fastapi.testclient import TestClient
from PIL import Image

PAGE = (Path(__file__).parent.parent / "docs/sharing.md").read_text()


def test_a_colleague_serves_the_checkpoint_alone(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parent / "fixtures/release_0_1.tar.xz") as archive:
        archive.extractall(mine := tmp_path / "mine", filter="data")
    pack, unpack = re.findall("^tar .*", PAGE, re.MULTILINE)
    subprocess.run(pack.split(), cwd=mine, check=True)
    (theirs := tmp_path / "theirs/runs").mkdir(parents=True)
    shutil.move(mine / "shop.tar", theirs)
    shutil.move(mine / "resnet", tmp_path)
    shutil.rmtree(mine)
    subprocess.run(unpack.split(), cwd=theirs, check=True)

    monkeypatch.chdir(theirs.parent)
    (code,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    exec(code.replace('"runs/shop"', '"runs/shop", "../resnet"'), names := {})
    Image.new("RGB", (40, 30), "red").save(picture := tmp_path / "new.jpg")
    client, form = TestClient(names["app"]), {"question": "What color is the chair?"}
    reply = client.post("/answer", data=form, files={"picture": picture.read_bytes()})
    expected = names["model"].answer(picture, form["question"], top=3)
    assert reply.json() == [answer._asdict() for answer in expected] and expected
    reply = client.post("/answer", data=form, files={"picture": b"no picture"})
    assert reply.status_code == 400 and "not a picture" in reply.json()["detail"]
