"""How long a run takes to answer, as one JSON line.

    python benchmarks/ask.py RUN

The run's features must come from pixels. The pictures are JPEG files of 640 x 480.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
import universal_vqa
from benchmarks.command import measure
from benchmarks.random_pictures import write_pictures

QUESTION, MANY = "What is on the table?", 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--pictures", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_pictures(Path(folder), 1 + arguments.pictures)
        first, *pictures = sorted(Path(folder).glob("*.jpg"))
        line = {"command_s": measure("ask", arguments.run, first, QUESTION).seconds}
        model = universal_vqa.load(arguments.run)
        cases = {
            "new_picture_ms": [QUESTION],
            "known_picture_ms": ["Is there a dog beside the chair?"],
            f"{MANY}_questions_ms": [QUESTION] * MANY,
        }
        for case, questions in cases.items():
            model.answer(first, questions)  # compiles
            timings = []
            for picture in pictures:
                start = time.perf_counter()
                model.answer(picture, questions)
                timings.append(1000 * (time.perf_counter() - start))
            line[case] = round(statistics.median(timings), 1)
    print(json.dumps({"features": model.answerer.extractor.kind} | line))


if __name__ == "__main__":
    main()
