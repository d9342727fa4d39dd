"""`uvqa score` against a plain loop over the questions, each from files to the figure.

python benchmarks/score.py SAMPLE       repeats SAMPLE to the size of VQAv2's val
"""

import argparse
import json
import random
import re
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from benchmarks.command import measure
from benchmarks.vqa_files import repeat_sample
from data_prep.datasets.vqa import Vqa2
from universal_vqa.scoring import vqa_text


def plain_normalise(text: str) -> str:
    result = text
    for mark in vqa_text.MARKS:
        joins = f"{mark} " in text or f" {mark}" in text or re.search(r"\d,\d", text)
        result = result.replace(mark, "" if joins else " ")
    return vqa_text.respell_words(vqa_text.FULL_STOP.sub("", result, vqa_text.MAX_FULL_STOPS))


def plain_score(annotations: Path, predictions: Path) -> float:
    """The rule as it is stated, with nothing remembered from one question to the next."""
    given = {entry["question_id"]: entry["answer"] for entry in json.loads(predictions.read_text())}
    marks = []
    for annotation in json.loads(annotations.read_text())["annotations"]:
        texts = [given[annotation["question_id"]], *(a["answer"] for a in annotation["answers"])]
        texts = [text.replace("\n", " ").replace("\t", " ").strip() for text in texts]
        prediction, *people = map(plain_normalise, texts) if len(set(texts[1:])) > 1 else texts
        others = (people[:i] + people[i + 1 :] for i in range(len(people)))
        marks.append(sum(min(1, rest.count(prediction) / 3) for rest in others) / len(people))
    return 100 * sum(marks) / len(marks)


def write_predictions(folder: Path) -> Path:
    rng, path = random.Random(0), folder / "predictions.json"
    entries = (
        json.dumps({"question_id": int(question.id), "answer": rng.choice(question.answers)})
        for question in Vqa2(folder).questions("val")
    )
    path.write_text(f"[{', '.join(entries)}]")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample", type=Path)
    parser.add_argument("--questions", type=int, default=Vqa2.official_counts["val"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        repeat_sample(arguments.sample, folder, "val", arguments.questions)
        predictions = write_predictions(folder)
        flags = ["--source", folder, "--split=val", "--predictions", predictions, "--json"]
        ours, start_up = measure("score", "vqa2", *flags), measure("score", "--help")
        start = time.perf_counter()
        expected = plain_score(Vqa2(folder).annotation_files["val"].path, predictions)
        plain = time.perf_counter() - start
    if abs(json.loads(ours.printed)["score"] - expected) > 0.005:
        sys.exit(f"The plain loop gives {expected}, and uvqa score gives {ours.printed}")
    figures = {"questions": arguments.questions, "start_up_seconds": start_up.seconds}
    figures |= {"seconds": ours.seconds, "plain_seconds": round(plain, 2)}
    print(json.dumps(figures | {"times_faster": round(plain / ours.seconds, 1)}))


if __name__ == "__main__":
    main()
