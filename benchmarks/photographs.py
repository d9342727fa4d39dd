"""Learning from the captions of real photographs, with the commands that users type.

    python benchmarks/photographs.py SAMPLES OUT [--half first] [--models matcher encoder]

SAMPLES holds `coco` (pictures and captions), `vqa_v2` (VQAv2's files) and `coco_qa` (`train` and
`test`). VQAv2's questions and COCO-QA's test file are cut into two fixed halves, by picture.
Recipes are chosen with `--half first`, which leaves COCO-QA's training file unscored. Each model
learns once from the captions of the pictures that are not scored, and once from that file's labels.
"""

import argparse
import csv
import json
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from benchmarks.command import measure

HALVES = ("first", "second")
COCO_QA_TYPES = ("object", "number", "color", "location")
VQA_FILES = {
    "questions": "v2_OpenEnded_mscoco_{}2014_questions.json",
    "annotations": "v2_mscoco_{}2014_annotations.json",
}


def half_of(image: int) -> str:
    return HALVES[zlib.crc32(str(image).encode()) % 2]


def write_vqa(samples: Path, out: Path, half: str) -> set[int]:
    """As a release with only a `val` split. Returns its pictures."""
    out.mkdir(parents=True, exist_ok=True)
    for key, name in VQA_FILES.items():
        whole = json.loads((samples / "vqa_v2" / name.format("train")).read_text())
        whole[key] = [record for record in whole[key] if half_of(record["image_id"]) == half]
        (out / name.format("val")).write_text(json.dumps(whole))
    return {record["image_id"] for record in whole[key]}


def coco_qa(samples: Path, split: str) -> Iterator[dict]:
    names = ("img_ids", "questions", "answers", "types")
    files = [(samples / "coco_qa" / split / f"{n}.txt").read_text().splitlines() for n in names]
    for image, question, answer, kind in zip(*files, strict=True):
        asked = {"question": question, "answer": answer, "type": COCO_QA_TYPES[int(kind)]}
        yield {"image": int(image), "split": split} | asked


def captions(samples: Path) -> Iterator[dict]:
    for split in ("train", "val"):
        whole = json.loads((samples / f"coco/annotations/captions_{split}2014.json").read_text())
        yield from ({"image": a["image_id"], "caption": a["caption"]} for a in whole["annotations"])


def write_table(path: Path, rows: Iterable[dict], pictures: dict[int, Path]) -> None:
    rows = [row | {"image": pictures[row["image"]]} for row in rows]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def write_sources(samples: Path, out: Path, half: str) -> None:
    pictures = {int(path.stem[-12:]): path for path in samples.resolve().glob("coco/*/*.jpg")}
    scored = write_vqa(samples, out / "vqa", half)
    train = list(coco_qa(samples, "train"))
    test = [row for row in coco_qa(samples, "test") if half_of(row["image"]) == half]
    write_table(out / "coco_qa.csv", train + test, pictures)
    scored |= {row["image"] for row in (test if half == "first" else train)}
    unscored = (row for row in captions(samples) if row["image"] not in scored)
    write_table(out / "captions.csv", unscored, pictures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--half", choices=HALVES, default="second")
    parser.add_argument("--models", nargs="+", default=["matcher", "encoder"])
    arguments = parser.parse_args()
    samples, out, half = arguments.samples, arguments.out, arguments.half
    write_sources(samples, out, half)

    def run(step: str, *words: object) -> None:
        cost = measure(*words, f"--data_dir={out / 'data'}")
        print(json.dumps({"step": step, "seconds": cost.seconds, "peak_mb": cost.peak_mb}))

    features = "--features=siglip", f"--images={samples / 'coco'}"
    run("captions", "prepare", "captions", f"--source={out / 'captions.csv'}", *features)
    run("vqa2", "prepare", "vqa2", f"--source={out / 'vqa'}", *features)
    run("coco_qa", "prepare", "custom", f"--source={out / 'coco_qa.csv'}", *features)
    scored = f"--config.benchmarks=vqa2/val,custom/{'test' if half == 'first' else 'train'}"
    for model in arguments.models:
        for name, config, flag in (
            (f"{model}_captions", "zero_shot", scored),
            (f"{model}_labels", "benchmark", "--config.dataset=custom"),
        ):
            recipe = f"--config=configs/{config}.py:model={model},small"
            run(name, "train", recipe, flag, f"--workdir={out / name}")


if __name__ == "__main__":
    main()
