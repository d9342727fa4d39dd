import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from PIL import Image

import universal_vqa
from tests.helpers import refusal, uvqa
from universal_vqa.data.catalog import open_dataset
from universal_vqa.data.examples import open_store
from universal_vqa.data.sub_phrases import head_of
from universal_vqa.layers import precision
from universal_vqa.models.interface import Batch, Sizes
from universal_vqa.models.matcher import Matcher
from universal_vqa.tasks.meanings import Meanings, interpolate
from universal_vqa.text import primer

TINY = Path(__file__).parent.parent / "fixtures" / "tiny_siglip"
COLOURS = ["red", "green", "blue"]
SHORT = "--config.epochs=1", "--config.batch_size=8"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A data folder with plain pictures, and the datasets `shop` and `pairs` on them."""
    root = tmp_path_factory.mktemp("shop")
    with (root / "pairs.jsonl").open("w") as file:
        for i, colour in enumerate(COLOURS * 8):
            pixels = np.array(Image.new("RGB", (32, 32), colour))
            pixels[i] = 255
            Image.fromarray(pixels).save(root / f"{i}.png")
            row = {"image": f"{i}.png", "split": "val" if i > 17 else "train"}
            for question, answer in ("What color is it?", colour), ("Where?", "on a small ottoman"):
                print(json.dumps(row | {"question": question, "answer": answer}), file=file)
    source = "--source", root / "pairs.jsonl", "--data_dir", root
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(precision, "_has_bfloat16", lambda: False)
        for kind, name in ("custom", "shop"), ("captions", "pairs"):
            uvqa("prepare", kind, *source, "--name", name, "--features=siglip", "--from", TINY)
        yield root


def test_the_text_tower_equals_pytorchs_and_reads_a_text_once(shop, tmp_path, monkeypatch):
    expected, extractor = (
        np.load(TINY / "reference.npz"),
        open_store(open_dataset(shop, "shop")).extractor,
    )
    texts = expected["texts"].tolist()
    np.testing.assert_allclose(
        Meanings(extractor, tmp_path).embed(texts), expected["meanings"], atol=1e-4
    )
    monkeypatch.delattr(Meanings, "_run_tower")
    again = Meanings(extractor, tmp_path).embed(texts[::-1])
    np.testing.assert_allclose(again[::-1], expected["meanings"], atol=1e-4)


def test_small_chooses_it_on_siglip_features_and_resumes_with_it(shop, tmp_path, caplog):
    config = "--config=configs/zero_shot.py:small", "--config.dataset=pairs"
    command = "train", *config, *SHORT, "--data_dir", shop, "--workdir", tmp_path
    uvqa(*command)
    model = universal_vqa.load(tmp_path)
    assert model.spec.model == "matcher"
    answers = model.spec.vocabulary.answers
    assert "ottoman" in answers and "on a small ottoman" not in answers

    # No pair has these words or these answers.
    for question, kind in ("How many zebras are there?", "count"), ("Is it sunny?", "verdict"):
        assert not model.caveats(question)
        assert model.answer(shop / "0.png", question)[0].answer in primer._shares(kind)

    results = (tmp_path / "results.json").read_text()
    uvqa(*command)
    assert (tmp_path / "results.json").read_text() == results


def test_a_named_model_stays(shop, tmp_path):
    config = "--config=configs/benchmark.py:model=updn,dataset=shop,small"
    uvqa("train", config, *SHORT, "--data_dir", shop, "--workdir", tmp_path)
    assert universal_vqa.load(tmp_path).spec.model == "updn"


def test_other_features_are_refused(tiny_data, tmp_path):
    config = "--config=configs/matcher.py:dataset=tiny"
    message = refusal("train", config, "--data_dir", tiny_data, "--workdir", tmp_path)
    assert "share a space with text, not scene" in message


def test_untrained_it_names_what_it_sees_and_padding_changes_nothing():
    model = Matcher(Sizes(words=4, features=3, answers=3), rngs=nnx.Rngs(0))
    model.answer_meanings[...] = 10 * jnp.eye(3)
    model.word_meanings[...] = jnp.eye(4, 3, -1, jnp.float16)
    model.eval()
    regions = jnp.eye(3)[:, None].repeat(2, 1)

    def logits(regions, tokens):
        boxes = jnp.ones((*regions.shape[:2], 4)) * jnp.array([0, 0, 1, 1])
        real = jnp.tile(jnp.arange(regions.shape[1]) < 2, (3, 1))
        fields = {"regions": regions, "boxes": boxes, "region_mask": real}
        return model(Batch(tokens=jnp.array([tokens] * 3), lengths=jnp.full(3, 2), **fields)).logits

    plain = logits(regions, [1, 2])
    assert plain.argmax(1).tolist() == [0, 1, 2]
    padded = logits(jnp.pad(regions, [(0, 0), (0, 1), (0, 0)], constant_values=7), [1, 2, 3])
    np.testing.assert_allclose(padded, plain, atol=1e-4)


@pytest.mark.parametrize(
    ("phrase", "head"),
    [
        ("next to two red signs on a pole", "signs"),
        ("at a red stop sign", "stop sign"),
        ("a plate of food", "food"),
        ("black and white", "black and white"),
    ],
)
def test_a_phrase_is_cut_to_what_a_person_would_say(phrase, head):
    assert head_of(phrase, {"stop sign", "black and white"}) == head


def test_a_word_takes_the_meaning_of_the_answers_that_it_is_like():
    known, values = np.eye(3, 4, dtype="f"), np.diag([1.0, 2.0, 3.0])
    found = interpolate(np.eye(4, dtype="f")[[1, 3]], known, values)
    np.testing.assert_allclose(found[0], values[1], atol=0.03)
    assert np.abs(found[1]).max() < 0.4


def test_every_lesson_of_the_primer_is_whole_and_has_a_listed_answer():
    lessons, answers = primer.lessons(2000), set(primer.answers())
    assert {lesson.answer for lesson in lessons} <= answers
    assert not [lesson for lesson in lessons if set(lesson.question) & set("(){}<>|/")]
