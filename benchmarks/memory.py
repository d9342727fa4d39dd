"""Peak host memory of `uvqa train` as the feature store grows tenfold.

    python benchmarks/memory.py

A small UpDn makes one pass over every image, a fifth of which are read to validate. Resident
features are the control: they show that the measurement can see a store being held.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from benchmarks.command import measure
from benchmarks.random_data import Shape, prepare_random

REGIONS, WIDTH, GROWTH = 36, 2048, 10


def peak_mb(root: Path, dataset: str, placement: str) -> int:
    return measure(
        "train",
        f"--config=configs/benchmark.py:model=updn,dataset={dataset},small",
        f"--config.runtime.features={placement}",
        "--config.network.width=8",
        "--config.epochs=1",
        "--config.holdout=0.2",
        f"--data_dir={root}",
        f"--workdir={tempfile.mkdtemp(dir=root)}",
    ).peak_mb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=2_000, help="in the smaller store")
    smaller = parser.parse_args().images
    print("| Images | Store | Streaming | Resident |\n|---:|---:|---:|---:|")
    for images in (smaller, GROWTH * smaller):
        with tempfile.TemporaryDirectory() as folder:
            root, shape = Path(folder), Shape(REGIONS, 14, 10, 100, WIDTH, images=images)
            dataset = prepare_random(root, shape, GROWTH * smaller)
            stored = sum(path.stat().st_size for path in root.glob("features/*/*/*")) // 10**6
            sizes = [stored, *(peak_mb(root, dataset, way) for way in ("streaming", "resident"))]
            print(f"| {images:,} |", *(f"{size:,} MB |" for size in sizes), flush=True)


if __name__ == "__main__":
    main()
