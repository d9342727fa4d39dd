import io
import json

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import universal_vqa
from tests.helpers import refusal, uvqa
from universal_vqa.checkpoints.blip_files import BlipFiles
from universal_vqa.errors import UserError
from universal_vqa.inference.evidence import explain
from universal_vqa.layers.kernels.mixed import matmul
from universal_vqa.layers.state import ModelDef
from universal_vqa.models.interface import Batch
from universal_vqa.vision.vit import Vit


def test_features_and_logits_equal_pytorchs(tiny, model, expected):
    files, blip = BlipFiles(str(tiny)), model.module
    vit = ModelDef(lambda _: Vit(files.vit)).build(files.tower_arrays("float32"))
    pixels = np.stack([vit.fit(Image.fromarray(picture)) for picture in expected["pictures"]])
    rows = model.encode(expected["questions"].tolist() * 3)

    @jax.jit
    def forward(pixels):
        features = vit(pixels)
        batch = Batch(rows.tokens[:, :30], rows.lengths, features.repeat(4, 0), None, None)
        return features, blip.logits(blip.read(batch), jnp.zeros((12, 1), int))[:, 0]

    features, logits = forward(pixels)
    np.testing.assert_allclose(features, expected["features"], atol=1e-4)
    np.testing.assert_allclose(logits, expected["first_logits"], atol=1e-4)


def test_the_first_answer_and_its_probability_are_pytorchs(model, expected):
    ranked = model.answer(list(expected["pictures"]), expected["questions"].tolist())
    answers, scores = zip(*(each[0] for picture in ranked for each in picture), strict=True)
    assert list(answers) == expected["answers"].tolist()
    assert len(set(answers)) > 2
    np.testing.assert_allclose(scores, expected["probabilities"], rtol=5e-3)  # stored features


def test_choices_are_weighed_whole_as_in_pytorch(model, expected):
    choices, questions = expected["choices"].tolist(), expected["questions"].tolist()
    ranked = model.answer(expected["pictures"][0], questions, choices=choices)
    found = [[dict(answers)[choice] for choice in choices] for answers in ranked]
    np.testing.assert_allclose(found, jax.nn.softmax(expected["choice_logs"][:4]), rtol=5e-3)
    assert all(answers == sorted(answers, key=lambda a: -a.score) for answers in ranked)
    with pytest.raises(UserError, match="cannot tell"):
        model.answer(expected["pictures"][0], questions, choices=["yes", "Yes"])


def test_each_beam_has_the_probability_of_its_answer_written_whole(model, expected):
    blip, regions = model.module, model.regions(expected["pictures"][1])
    batch = model.spec.batch(model.spec.trim(model.encode(["What color?"])), regions)

    @jax.jit
    def both():
        tokens, scores, _ = model.spec.rank(blip, batch, 8)
        return tokens[0], scores[0], model.spec.weigh(blip, batch, tokens[0])[0]

    tokens, scores, logs = both()
    np.testing.assert_allclose(np.log(scores), logs, atol=1e-4)
    assert len(np.unique(tokens, axis=0)) == 8 and (tokens[:, 2] != 0).any()
    assert (np.diff(scores[1:]) <= 0).all()


def test_pictures_come_as_bytes_or_files_and_attention_covers_the_patches(model, expected):
    Image.fromarray(picture := expected["pictures"][0]).save(file := io.BytesIO(), "PNG")
    evidence = explain(model, picture, "What color is the top?")
    assert model.answer(file.getvalue(), "What color is the top?") == evidence.answers
    assert model.answer(io.BytesIO(file.getvalue()), "What color is the top?") == evidence.answers
    (view,) = evidence.views
    assert view.weights[0] == 0 and view.weights.sum() == pytest.approx(1)
    np.testing.assert_allclose(evidence.boxes[6], np.array([2, 1, 3, 2]) / 3)
    regions = model.regions(picture)
    faint = regions._replace(features=regions.features * (np.arange(10) != 4)[:, None])
    assert (
        view.weights[4] > explain(model, faint, "What color is the top?").views[0].weights[4] == 0
    )
    with pytest.raises(UserError, match="not a picture"):
        model.answer([picture, b"text"], "What?")


@pytest.mark.parametrize("shapes", [((6, 32), (32, 16)), ((2, 6, 32), (2, 32, 16))])
def test_the_cpus_bfloat16_product_has_the_plain_gradients(shapes):
    x, y = (np.random.default_rng(0).normal(size=shape).astype("f4") for shape in shapes)
    found, wanted = (
        jax.jit(jax.grad(lambda x, y, t=dtype: (matmul(x, y, t) ** 2).sum(), (0, 1)))(x, y)
        for dtype in (jnp.bfloat16, jnp.float32)
    )
    for ours, plain in zip(found, wanted, strict=True):
        assert 0 < np.linalg.norm(ours - plain) < 0.01 * np.linalg.norm(plain)


def test_what_is_wrong_with_a_model_is_named(copy):
    def problem():
        return refusal("ask", copy, "a.jpg", "What?")

    weights, config = copy / "model.safetensors", json.loads((copy / "config.json").read_text())
    arrays = safetensors.numpy.load_file(weights)
    del arrays["text_encoder.encoder.layer.1.output.dense.bias"]
    safetensors.numpy.save_file(arrays, weights)
    assert "does not hold the layers" in problem()
    weights.write_bytes(weights.read_bytes()[:-9])
    assert "model.safetensors is damaged" in problem()
    weights.unlink()
    assert "model.safetensors does not exist" in problem()
    (copy / "config.json").write_text(json.dumps(config | {"text_config": {}}))
    assert "is missing or wrong: 'hidden_act'" in problem()
    (copy / "config.json").write_text(json.dumps(config | {"architectures": ["ViltModel"]}))
    assert "is a ViltModel, not a BlipForQuestionAnswering" in problem()


def test_a_name_is_downloaded_and_a_mistyped_run_is_not(tiny, tmp_path, monkeypatch, capsys):
    def download(name, file):
        if name != "maker/tiny":
            raise Exception("no connection")  # as httpx raises no OSError
        return tiny / file

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert "Hugging Face gave no config.json (no connection)" in refusal("ask", "a/b", "c", "Why?")
    assert "has no checkpoint" in refusal("ask", "runs/mistyped", "a.jpg", "What?")
    Image.new("RGB", (9, 9)).save("a.jpg")
    uvqa("ask", "maker/tiny", "a.jpg", "--choices", "yes, no", "Is there a cat?")
    question, *answers = capsys.readouterr().out.splitlines()
    assert (question, {line.split()[1] for line in answers}) == ("Is there a cat?", {"yes", "no"})


def test_golden_answers_of_the_published_model(reference):
    """As transformers gives them in float32."""
    picture = reference / "data/coco/train2014/COCO_train2014_000000031680.jpg"
    model = universal_vqa.load("Salesforce/blip-vqa-base")
    (first, second, *_) = model.answer(picture, "How many outlets are available?")
    assert (first.answer, second.answer) == ("0", "1")
    assert first.score == pytest.approx(0.5862, abs=2e-3)
