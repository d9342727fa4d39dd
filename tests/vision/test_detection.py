import json
import shutil

import jax
import numpy as np
import pytest
from PIL import Image

import universal_vqa
from data_prep.scenes.generate import generate
from tests.helpers import refusal, train_command, uvqa
from universal_vqa.config import load_config
from universal_vqa.data.catalog import open_dataset
from universal_vqa.inference.extraction import Extraction
from universal_vqa.layers.spatial import iou
from universal_vqa.training.loop import input_pipeline
from universal_vqa.training.train import create_task
from universal_vqa.vision.detection_metrics import Annotated, Annotations, Labels
from universal_vqa.vision.interface import are_present

CONFIG = "configs/detector_clevr.py:narrow"
TINY = {
    "epochs": 2,
    "optimizer.rate": 5e-3,
    "network.image_width": 80,
    "network.image_height": 56,
    "network.trunk_stages": 1,
    "network.frozen_stages": 0,
    "network.anchor_sizes": "16",
    "network.proposal_width": 16,
    "network.training_candidates": 100,
    "network.training_proposals": 24,
    "network.sampled_proposals": 16,
}


def coloured_blocks(dataset, split, images):
    """Annotations that a tiny network learns in seconds: a block in each half of the picture."""
    rng, pictures = np.random.default_rng(len(split)), []
    for index in range(500 if split == "train" else 20):
        image, classes = Image.new("RGB", (80, 56), "gray"), rng.integers(3, size=2)
        starts = rng.integers([[0, 0], [40, 0]], [[18, 34], [58, 34]])
        boxes = np.hstack([starts, starts + rng.integers(12, 23, (2, 2))])
        for box, label in zip(boxes.tolist(), classes, strict=True):
            image.paste(("red", "lime", "blue")[label], box)
        image.save(path := dataset.root / f"{split}{index}.bmp")
        pictures.append(Annotated(path.stem, path, Labels(boxes / (2 * image.size), classes)))
    return Annotations(["red cube", "green cube", "blue cube"], pictures)


def overrides(backbone, dataset="drawn", **more):
    values = TINY | {"backbone": backbone, "dataset": dataset} | more
    return [f"--config.{key}={value}" for key, value in values.items()]


@pytest.fixture(scope="module")
def root(drawn, tmp_path_factory):
    root = tmp_path_factory.mktemp("detection")
    uvqa("prepare", "clevr", "--source", drawn, "--name=drawn", "--data_dir", root)
    return root


@pytest.fixture(scope="module")
def detector(root, backbone):
    flags = ["--config", CONFIG, "--data_dir", root, "--workdir", root / "detector"]
    uvqa("train", *flags, *overrides(backbone, annotations=f"{__name__}:coloured_blocks"))
    return root / "detector"


def test_it_learns_to_find_objects_in_new_pictures(detector):
    (result,) = json.loads((detector / "results.json").read_text())
    assert (result["split"], result["metric"]) == ("val", "recall at 15")
    assert result["score"] > 90
    assert result["measures"]["mean average precision"] > 70
    assert (detector / "boxes-drawn-val.jpg").exists()


@pytest.mark.parametrize(("kind", "width"), [("detector", 24), ("attributes", 4)])
def test_the_chain_from_pictures_to_answers(detector, root, drawn, tmp_path, kind, width):
    uvqa("extract", "drawn", "--features", kind, "--from", detector, "--data_dir", root)
    uvqa(*train_command(root, tmp_path, dataset="drawn", features=kind, epochs=1, holdout=0))
    model, picture = universal_vqa.load(tmp_path), drawn / "images/val/CLEVR_val_000002.png"
    computed, stored = model.regions(picture), model.stored_regions(picture.name)
    assert computed.features.shape == (1, 15, width) and 0 < computed.mask.sum() < 15
    ours, theirs = computed.mask, stored.mask
    np.testing.assert_allclose(
        computed.features[ours], stored.features[theirs], rtol=1e-3, atol=1e-4
    )
    np.testing.assert_allclose(computed.boxes[ours], stored.boxes[theirs], atol=1e-5)
    assert "does not answer questions" in refusal("ask", detector, picture, "What?")
    wrong = ["extract", "drawn", "--features=detector", "--from", tmp_path, "--data_dir", root]
    assert "is no detector" in refusal(*wrong)


def test_only_objects_become_regions(detector, root):
    pictures = coloured_blocks(open_dataset(root, "drawn"), "val", None).pictures
    extraction = Extraction.of_kind("detector", str(detector), {})
    _, boxes = extraction.on(jax.devices())([extraction.fit(each.path) for each in pictures])
    counts = are_present(np.asarray(boxes)).sum(1)
    assert counts.min() >= 1 and (counts == 2).mean() >= 0.8


def test_attributes_are_the_chances_of_the_words_in_the_classes(detector, root):
    pictures = coloured_blocks(open_dataset(root, "drawn"), "val", None).pictures
    extraction = Extraction.of_kind("attributes", str(detector), {})
    found = extraction.on(jax.devices())([extraction.fit(each.path) for each in pictures])
    right = []
    for picture, features, boxes in zip(pictures, *jax.device_get(found), strict=True):
        blue, cube, green, red = features[iou(picture.labels.boxes, boxes).argmax(1)].T
        np.testing.assert_allclose(red + green + blue, cube, atol=2e-3)
        right += list(np.argmax([red, green, blue], 0) == picture.labels.classes)
    assert np.mean(right) > 0.9


def test_boxes_are_flipped_with_their_pictures(root, backbone):
    task = create_task(load_config(CONFIG, overrides(backbone, batch_size=28, holdout=0)), root)
    epochs = [input_pipeline(task)[step].batch for step in (0, 1)]
    first, second = (
        {classes.tobytes(): (pixels, boxes[classes >= 0]) for pixels, boxes, classes in rows}
        for rows in (zip(batch.pixels, *batch.objects, strict=True) for batch in epochs)
    )
    flipped = [key for key in first if (first[key][0] != second[key][0]).any()]
    assert 5 < len(flipped) < 23
    for key in flipped:
        (pixels, boxes), (mirrored, mirrored_boxes) = first[key], second[key]
        np.testing.assert_array_equal(pixels[:, ::-1], mirrored)
        np.testing.assert_allclose(1 - boxes[:, [2, 0]], mirrored_boxes[:, [0, 2]], atol=1e-6)
        np.testing.assert_array_equal(boxes[:, 1::2], mirrored_boxes[:, 1::2])


def test_cogent_never_meets_condition_b(detector, root, backbone, tmp_path):
    generate(tmp_path, scenes=5, palette="cogent", images=True)
    uvqa("prepare", "cogent", "--source", tmp_path, "--splits=trainA,valB", "--data_dir", root)
    metadata = create_task(load_config(CONFIG, overrides(backbone, "cogent")), root).metadata
    assert metadata.train_splits == ["generated/trainA"]
    cubes = {name.split()[1] for name in metadata.spec.classes_seen if name.endswith("cube")}
    assert cubes and cubes <= {"gray", "blue", "brown", "yellow"}
    leaky = ["extract", "cogent", "--features=detector", "--from", detector, "--data_dir", root]
    assert "keeps for condition B" in refusal(*leaky)
    uvqa(*leaky, "--features=detector@all_classes")
    assert open_dataset(root, "cogent").store_names() == ["detector@all_classes"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"network.trunk_stages": 2}, "the head needs one"),
        ({"network.regions": 0}, "regions must be above zero"),
        ({"dataset_weights": "1,2"}, "one positive weight for each dataset"),
        ({"holdout": 1}, "leaves nothing to train on"),
    ],
)
def test_bad_settings_are_refused(root, backbone, tmp_path, change, message):
    command = ["train", "--config", CONFIG, "--data_dir", root, "--workdir", tmp_path]
    assert message in refusal(*command, *overrides(backbone, **change))


def test_scenes_without_pictures_are_counted(root, drawn, backbone, tmp_path):
    folder = shutil.copytree(drawn / "images", tmp_path / "my pictures")
    (folder / "train/CLEVR_train_000003.png").unlink()
    changes = overrides(backbone, images=folder, holdout=0)
    message = refusal("train", "--config", CONFIG, "--data_dir", root, *changes)
    assert (
        "1 of the 28 scenes in drawn/train have no picture, such as CLEVR_train_000003" in message
    )
    config = load_config(CONFIG, [*changes, "--config.skip_missing=true"])
    assert len(create_task(config, root).pictures) == 27
