"""How long a run takes to answer, as one JSON line.

    python benchmarks/ask.py [RUN]

The run's features must come from pixels. Without one, it trains RAMEN `:small` for a moment, on the
`pooled_pyramid` of a random ResNet-50. The pictures are JPEG files of 640 x 480.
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
from benchmarks.command import cold_and_warm, measure
from benchmarks.random_pictures import save_resnet_50, write_pictures

QUESTION, MANY = "What is on the table?", 64


def train_briefly(folder: Path) -> Path:
    data, resnet = f"--data_dir={folder}", save_resnet_50(folder / "resnet")
    measure("prepare", "custom", "--source", write_pictures(folder / "pictures", 32), data)
    measure("extract", "custom", "--features=pooled_pyramid", "--from", resnet, data)
    config = "--config=configs/benchmark.py:model=ramen,dataset=custom,small"
    measure("train", config, "--config.epochs=1", "--workdir", folder / "run", data)
    return folder / "run"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, nargs="?")
    parser.add_argument("--pictures", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_pictures(Path(folder), 1 + arguments.pictures)
        first, *pictures = sorted(Path(folder).glob("*.jpg"))
        run = arguments.run or train_briefly(Path(folder))
        line = cold_and_warm(lambda: measure("ask", run, first, QUESTION))
        model = universal_vqa.load(run)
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
    print(json.dumps({"features": model.spec.extractor.kind} | line))


if __name__ == "__main__":
    main()
