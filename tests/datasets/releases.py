"""Miniature releases, in the official layouts."""

import base64
import json
import zipfile

import numpy as np

from universal_vqa.data.catalog import open_dataset
from universal_vqa.data.question_set import read_questions

# In every miniature, an image's number decides its answer, and its features show that number.
TEXT = "How many things are there?"
DIGITS, WORDS = ("1", "2"), ("one", "two")
BOXES = np.array([[0, 0, 320, 240], [160, 120, 640, 480]], np.float32)


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def edit(path, change):
    """`change` alters the file's JSON in place."""
    value = json.loads(path.read_text())
    change(value)
    save(path, value)


def zipped(folder, archive):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for path in sorted(folder.rglob("*")):
            file.write(path, path.relative_to(folder.parent))
    return archive


def stored(root, name, split):
    return list(read_questions(open_dataset(root, name), split))


def vqa_question(image, times=10):
    return {"question_id": image * times, "image_id": image, "question": TEXT}


def vqa_annotation(image, times=10, answers=None):
    answers = answers or [DIGITS[image % 2]] * 10
    return {
        "question_id": image * times,
        "image_id": image,
        "question_type": "how many",
        "answer_type": "number",
        "multiple_choice_answer": max(answers, key=answers.count),
        "answers": [{"answer": a, "answer_id": i} for i, a in enumerate(answers, 1)],
    }


def write_vqa(folder, splits, version=1):
    """`splits` holds the image ids of each, under names such as val2014."""
    prefix, times = ("v2_", 1000) if version == 2 else ("", 10)
    for subtype, images in splits.items():
        questions = [vqa_question(image, times) for image in images]
        path = folder / f"{prefix}OpenEnded_mscoco_{subtype}_questions.json"
        save(path, {"data_subtype": subtype, "questions": questions})
        if not subtype.startswith("test"):
            annotations = [vqa_annotation(image, times) for image in reversed(images)]
            path = folder / f"{prefix}mscoco_{subtype}_annotations.json"
            save(path, {"annotations": annotations, "data_subtype": subtype})
    return folder


def write_redivided(folder, splits, prefix):
    for split, images in splits.items():
        for key, record in (("questions", vqa_question), ("annotations", vqa_annotation)):
            records = [record(image) | {"coco_split": "val2014"} for image in images]
            save(folder / f"{prefix}_{split}_{key}.json", records)
    return folder


def write_tdiuc_split(folder, split, rows):
    """Each row is a question id, an image id, a type and an answer."""
    ids = [{"question_id": number, "image_id": image} for number, image, *_ in rows]
    annotations = [
        both | {"question_type": kind, "ans_source": "coco", "answers": [{"answer": answer}]}
        for both, (*_, kind, answer) in zip(ids, rows, strict=True)
    ]
    path = folder / f"Questions/OpenEnded_mscoco_{split}2014_questions.json"
    save(path, {"questions": [both | {"question": TEXT} for both in ids]})
    save(folder / f"Annotations/mscoco_{split}2014_annotations.json", {"annotations": annotations})


def write_tdiuc(folder, splits):
    for split, images in splits.items():
        write_tdiuc_split(folder, split, [(7 + i, i, "counting", WORDS[i % 2]) for i in images])
    return folder


def gqa_record(image, **fields):
    return {
        "imageId": f"n{image}",
        "question": TEXT,
        "answer": DIGITS[image % 2],
        "isBalanced": True,
        "entailed": [],
        "groups": {"global": None, "local": "01"},
        "types": {"structural": "query", "semantic": "obj", "detailed": "count"},
        "semantic": [{"operation": "select", "argument": "thing", "dependencies": []}],
    } | fields


def write_gqa(folder, splits):
    for split, images in splits.items():
        records = {f"0{image}": gqa_record(image) for image in images}
        if split.startswith(("submission", "test_")):
            records = {f"0{i}": {"imageId": f"n{i}", "question": TEXT} for i in images}
        save(folder / f"{split}_questions.json", records)
    return folder


def clevr_record(split, image):
    name = f"CLEVR_{split}_{image:06}.png"
    return {"split": split, "image_index": image, "image_filename": name, "question": TEXT}


def write_clevr(folder, splits):
    program = [
        {"function": "scene", "inputs": [], "value_inputs": []},
        {"function": "count", "inputs": [0], "value_inputs": []},
    ]
    for split, images in splits.items():
        questions = [clevr_record(split, i) | {"question_index": i} for i in images]
        if not split.startswith("test"):
            for question, image in zip(questions, images, strict=True):
                question |= {"answer": DIGITS[image % 2], "program": program}
                question["question_family_index"] = 84
        path = folder / f"questions/CLEVR_{split}_questions.json"
        save(path, {"info": {"split": split}, "questions": questions})
    return folder


def write_humans(folder, splits):
    for split, images in splits.items():
        questions = [
            clevr_record(split, i) | {"question": "how many doodads", "answer": DIGITS[i % 2]}
            for i in images
        ]
        save(folder / f"CLEVR-Humans-{split}.json", {"questions": questions})
    return folder


def features_of(image):
    features = np.zeros((len(BOXES), 8), np.float32)
    features[:, image % 2], features[:, -1] = 1, image / 1024
    return features


def tsv_line(name, features, boxes=BOXES):
    cells = (
        base64.b64encode(array.astype("<f4").tobytes()).decode() for array in (boxes, features)
    )
    return "\t".join([str(name), "640", "480", str(len(boxes)), *cells]) + "\n"


def write_tsv(path, images, name="{}"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(tsv_line(name.format(image), features_of(image)) for image in images))
    return path
