"""Captioned pictures without spaCy or a ResNet: pairs are written here, and features are noise."""

import json

import numpy as np
import pytest

from data_prep.datasets import open_release
from data_prep.prepare import prepare
from tests.zero_shot.world import COLOURS, EXTRACTOR, IMAGES, SCORED, add_features, coco_name
from universal_vqa.data.feature_store import writing_store


@pytest.fixture(scope="session")
def captioned(tmp_path_factory):
    """A data folder with `captions` and `vqa2` on COCO's ids, and `gqa` with ids of its own."""
    root, source = tmp_path_factory.mktemp("captioned"), tmp_path_factory.mktemp("sources")
    _write_pairs(source / "pairs.jsonl")
    _write_vqa(source)
    _write_gqa(source)
    for kind, path in [("captions", source / "pairs.jsonl"), ("vqa2", source), ("gqa", source)]:
        dataset = prepare(open_release(kind, path), kind, kind, root)
        with writing_store(dataset.feature_folder(EXTRACTOR.kind), EXTRACTOR) as store:
            if kind == "captions":
                for image in IMAGES:
                    add_features(store, str(image), image)
            if kind == "gqa":
                for image in SCORED["gqa"]:
                    add_features(store, f"n{image}", image, np.random.default_rng(0))
    return root


def _write_pairs(path):
    lines = []
    for image in IMAGES[:-4]:
        colour, thing = COLOURS[image % 2], f"thing{image}"
        shared = {
            "image": coco_name(image),
            "caption": f"Two {colour} {thing} are parked.",
            "objects": [thing],
            "split": "val" if image in SCORED["captions"] else "train",
        }
        lines += [
            shared | {"question": question, "answer": answer, "type": kind, "method": method}
            for question, answer, kind, method in [
                (f"What color is the {thing}?", colour, "color", "template"),
                ("What color is it?", colour, "color", "rule"),
                ("What is parked?", f"The {colour} {thing}", "phrase", "qasrl"),
            ]
        ]
    path.write_text("\n".join(map(json.dumps, lines)))


def _write_vqa(folder):
    for split, images in [("train", IMAGES[:8]), ("val", SCORED["vqa2"])]:
        ids = [{"question_id": image, "image_id": image} for image in images]
        questions = [row | {"question": "What humanword color is it?"} for row in ids]
        questions[0]["question"] = "What color is it?"
        annotations = []
        for row in ids:
            answer = COLOURS[row["image_id"] % 2] if split == "val" else "humananswer"
            types = {"question_type": "what", "answer_type": "other"}
            given = {"multiple_choice_answer": answer, "answers": [{"answer": answer}] * 10}
            annotations.append(row | types | given)
        files = {
            f"v2_OpenEnded_mscoco_{split}2014_questions.json": {"questions": questions},
            f"v2_mscoco_{split}2014_annotations.json": {"annotations": annotations},
        }
        for name, content in files.items():
            (folder / name).write_text(json.dumps(content))


def _write_gqa(folder):
    questions = {
        str(image): {
            "imageId": f"n{image}",
            "question": "What color is it?",
            "answer": COLOURS[image % 2],
            "isBalanced": True,
            "types": {"structural": "query", "semantic": "attr", "detailed": "directWhich"},
            "groups": {"global": "color", "local": "color"},
            "entailed": [],
            "semantic": [],
        }
        for image in SCORED["gqa"]
    }
    (folder / "val_balanced_questions.json").write_text(json.dumps(questions))
