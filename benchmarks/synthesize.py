"""The cost of `uvqa synthesize`, start-up included, as one JSON line for each size.

python benchmarks/synthesize.py CAPTIONS --copies 1 4

A copy has the same captions under other image names. The peak is that of the largest process.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from benchmarks.command import measure
from data_prep.captions.reading import read_captions


def write_copies(source: Path, copies: int, path: Path) -> int:
    """In COCO's layout. Returns the number of captions."""
    captions = list(read_captions(source))
    annotations = [
        {"image_id": f"{copy}_{caption.image}", "caption": caption.text}
        for copy in range(copies)
        for caption in captions
    ]
    names = dict.fromkeys(annotation["image_id"] for annotation in annotations)
    images = [{"id": name, "file_name": name} for name in names]
    path.write_text(json.dumps({"images": images, "annotations": annotations}))
    return len(annotations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captions", type=Path)
    parser.add_argument("--copies", type=int, nargs="+", default=[1])
    parser.add_argument("--workers", type=int, default=0)
    arguments = parser.parse_args()
    for copies in arguments.copies:
        with tempfile.TemporaryDirectory() as folder:
            source, out = Path(folder, "captions.json"), Path(folder, "pairs.jsonl")
            captions = write_copies(arguments.captions, copies, source)
            cost = measure("synthesize", source, "--out", out, "--workers", arguments.workers)
            with out.open("rb") as lines:
                pairs = sum(1 for _ in lines)
        figures = {"captions": captions, "pairs": pairs, "seconds": cost.seconds}
        rate = round(captions / cost.seconds)
        print(
            json.dumps(figures | {"captions_per_second": rate, "peak_mb": cost.peak_mb}), flush=True
        )


if __name__ == "__main__":
    main()
