import json
import re

import pytest
from PIL import Image

from data_prep.scenes.captions import NUMBERS
from data_prep.scenes.generate import generate
from data_prep.scenes.wording import SYNONYMS
from tests.helpers import refusal, uvqa
from universal_vqa.data.catalog import open_dataset
from universal_vqa.data.question_set import read_questions

MEANINGS = {word: meaning for meaning, words in SYNONYMS.items() for word in words}


def questions_of(root, name):
    dataset = open_dataset(root, name)
    return {split: list(read_questions(dataset, split)) for split in dataset.splits}


@pytest.fixture
def shop(tmp_path):
    rows = ["image,caption"]
    for i, colour in enumerate(["red", "blue", "green", "yellow"]):
        Image.new("RGB", (8, 8), colour).save(tmp_path / f"0123456789{i}0.png")  # as barcodes
        rows.append(f"0123456789{i}0.png,A woman is sitting on a {colour} chair.")
    (tmp_path / "captions.csv").write_text("\n".join(rows))
    return tmp_path


def test_one_step_equals_synthesising_and_then_preparing(shop, pipeline):
    prepare = ["prepare", "captions", f"--data_dir={shop / 'data'}", "--source"]
    uvqa(*prepare, shop / "captions.csv", "--name=direct")
    uvqa("synthesize", shop / "captions.csv", "--out", shop / "pairs.jsonl")
    uvqa(*prepare, shop / "pairs.jsonl", "--name=edited")
    direct = questions_of(shop / "data", "direct")
    assert direct == questions_of(shop / "data", "edited")
    train, val = ({question.image for question in direct[split]} for split in ("train", "val"))
    assert len(train | val) == len(train) + len(val) == 4 and train and val
    assert "holds questions already" in refusal(*prepare, shop / "pairs.jsonl", "--seed=3")


def test_a_missing_picture_is_named(shop):
    pair = {"image": "gone.png", "question": "What is it?", "answer": "chair"}
    (shop / "pairs.jsonl").write_text(json.dumps(pair))
    message = refusal("prepare", "captions", "--source", shop / "pairs.jsonl")
    assert "there is no picture 'gone.png'" in message


def test_generated_captions_are_true_and_change_nothing_else(tiny_source, tmp_path):
    generate(tmp_path, scenes=40, captions=True)
    for file in ("scenes/CLEVR_train_scenes.json", "questions/CLEVR_train_questions.json"):
        assert (tmp_path / file).read_bytes() == (tiny_source / file).read_bytes()
    scenes = json.loads((tmp_path / "scenes/CLEVR_train_scenes.json").read_text())["scenes"]
    rows = list(map(json.loads, (tmp_path / "captions.jsonl").read_text().splitlines()))
    assert len(rows) == 5 * (40 + 9)
    for place, row in enumerate(rows[:200]):
        assert is_true(row["caption"].lower(), scenes[place // 5]), row


def is_true(caption, scene):
    def matching(words):
        wanted = {MEANINGS.get(word, word) for word in words.removesuffix("s").split()} - {"thing"}
        return [i for i, x in enumerate(scene["objects"]) if wanted <= set(map(str, x.values()))]

    if found := re.fullmatch(r"(?:there is|there are|the picture shows) (\w+) (.*)\.", caption):
        return len(matching(found[2])) == NUMBERS.index(found[1])
    if found := re.fullmatch(r"the (.*) is (\w+)\.", caption):
        return [scene["objects"][i]["color"] for i in matching(found[1])] == [found[2]]
    found = re.fullmatch(r"an? (.*) is (.*?) an? (.*)\.", caption)
    related = scene["relationships"][MEANINGS.get(found[2], found[2])]
    return any(i in related[j] for i in matching(found[1]) for j in matching(found[3]))
