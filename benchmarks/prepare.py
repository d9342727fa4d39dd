"""The cost of `uvqa prepare` and `uvqa generate`, as one JSON line for each job.

python benchmarks/prepare.py vqa2 SAMPLE --shares 0.25 1     repeats SAMPLE to VQAv2's size
python benchmarks/prepare.py clevr SOURCE                    with scene features
python benchmarks/prepare.py generated --shares 0.1          generates that share of CLEVR first
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from benchmarks.command import measure
from benchmarks.vqa_files import repeat_sample
from data_prep.datasets.vqa import Vqa2
from universal_vqa.data.catalog import open_dataset

CLEVR_SCENES = 70_000


def time_prepare(kind: str, source: Path, *flags: str) -> None:
    with tempfile.TemporaryDirectory() as root:
        cost = measure("prepare", kind, "--source", source, "--data_dir", root, *flags)
        questions = sum(open_dataset(Path(root), kind).splits.values())
    figures = {"questions": questions, "seconds": cost.seconds, "peak_mb": cost.peak_mb}
    print(json.dumps({"command": f"prepare {kind}"} | figures), flush=True)


def time_generate(out: Path, share: float) -> None:
    scenes = round(share * CLEVR_SCENES)
    cost = measure("generate", out, "--scenes", scenes)
    figures = {"scenes": scenes, "seconds": cost.seconds, "peak_mb": cost.peak_mb}
    print(json.dumps({"command": "generate"} | figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=["vqa2", "clevr", "generated"])
    parser.add_argument("source", type=Path, nargs="?")
    parser.add_argument("--shares", type=float, nargs="+", default=[1.0], help="of the full size")
    arguments = parser.parse_args()
    if (arguments.source is None) != (arguments.dataset == "generated"):
        parser.error("vqa2 and clevr take a source, and generated takes none")
    if arguments.dataset == "clevr":
        time_prepare("clevr", arguments.source, "--features=scene")
        return
    for share in arguments.shares:
        with tempfile.TemporaryDirectory() as folder:
            if arguments.dataset == "generated":
                time_generate(Path(folder), share)
                time_prepare("clevr", Path(folder), "--features=scene")
                continue
            for split in ("train", "val"):
                count = round(share * Vqa2.official_counts[split])
                repeat_sample(arguments.source, Path(folder), split, count)
            time_prepare("vqa2", Path(folder))


if __name__ == "__main__":
    main()
