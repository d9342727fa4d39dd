"""BLIP-VQA's speed, and what adapting it gains. Each job prints one JSON line.

    python benchmarks/pretrained.py table questions.csv       with the columns image and question
    python benchmarks/pretrained.py questions questions.csv   and answer, and perhaps split
    python benchmarks/pretrained.py captions --scenes 300

`captions` learns from the captions of generated scenes. It is scored on questions about existence,
number and colour in other scenes.
"""

import argparse
import csv
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
import universal_vqa
from benchmarks.command import cold_and_warm, measure
from data_prep.demo import captions_can_teach
from data_prep.scenes.generate import CAPTIONS, generate
from data_prep.scenes.template import BUILT_IN, load_templates
from universal_vqa.checkpoints.blip_files import BLIP_VQA

NEW_PICTURES = 10


def table(arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """The whole command, and then one question about each of some new pictures."""
    flags = "--questions", arguments.table, "--out", folder / "answers.csv"
    line = cold_and_warm(lambda: measure("ask", arguments.model, *flags))
    with arguments.table.open(newline="") as file:
        rows = [(row["image"], row["question"]) for row in csv.DictReader(file)]
    model, timings = universal_vqa.load(arguments.model), []
    for image, question in list(dict(rows).items())[: 1 + NEW_PICTURES]:
        start = time.perf_counter()
        model.answer(arguments.table.parent / image, question)
        timings.append(1000 * (time.perf_counter() - start))
    return {"questions": len(rows), **line, "new_picture_ms": round(statistics.median(timings[1:]))}


def questions(arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    return adapt(arguments.model, "custom", arguments.table, folder) | last_score(folder)


def captions(arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    scenes, data = folder / "scenes", f"--data_dir={folder}"
    templates = list(filter(captions_can_teach, load_templates(BUILT_IN)))
    options: dict = {"scenes": arguments.scenes, "seed": arguments.seed, "templates": templates}
    generate(scenes, captions=True, images=True, **options)
    costs = adapt(arguments.model, "captions", scenes / CAPTIONS, folder)
    measure("prepare", "clevr", "--source", scenes, "--name=asked", data)
    measure("eval", folder / "run", "--dataset=asked", "--split=val", data)
    return costs | last_score(folder)


def adapt(model: str, kind: str, source: Path, folder: Path) -> dict[str, Any]:
    data, config = f"--data_dir={folder}", f"--config=configs/pretrained.py:dataset={kind}"
    prepared = measure("prepare", kind, "--source", source, data)
    extracted = measure("extract", kind, "--features=blip", "--from", model, data)
    trained = measure("train", config, "--workdir", folder / "run", data)
    seconds = round(prepared.seconds + extracted.seconds), round(trained.seconds)
    return {"prepare_s": seconds[0], "train_s": seconds[1], "peak_mb": trained.peak_mb}


def last_score(folder: Path) -> dict[str, Any]:
    result = json.loads((folder / "run" / "results.json").read_text())[-1]
    sides = {"before": result["before"], "after": result}
    scores = {name: {"all": side["score"], **side["by_type"]} for name, side in sides.items()}
    return {"count": result["count"], "seen_images": result["seen_images"], **scores}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    jobs = {job.__name__: job for job in (table, questions, captions)}
    parser.add_argument("job", choices=jobs)
    parser.add_argument("table", type=Path, nargs="?")
    parser.add_argument("--model", default=BLIP_VQA)
    parser.add_argument("--scenes", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for the data and the run")
    arguments = parser.parse_args()
    if arguments.job != "captions" and not arguments.table:
        parser.error(f"{arguments.job} needs a table")
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(jobs[arguments.job](arguments, arguments.keep or Path(folder))))


if __name__ == "__main__":
    main()
