"""Extraction speed from JPEG files to shards, as one JSON line for each kind of features.

    python benchmarks/extract.py --features pyramid pooled_pyramid --images 4 48

It times `uvqa extract` on one picture and on that many more, so that the difference is the speed
without starting and compiling. The ResNet-50 has random weights.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from benchmarks.command import measure
from benchmarks.random_pictures import save_resnet_50, write_pictures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", nargs="+", default=["pyramid", "pooled_pyramid"])
    parser.add_argument("--images", nargs="+", type=int, default=[4, 48], help="for each kind")
    parser.add_argument("--from", dest="origin", help="other weights, or a detector's run")
    arguments = parser.parse_args()
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # both commands must compile
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        origin, data = arguments.origin or save_resnet_50(folder / "resnet"), f"--data_dir={folder}"
        for kind, images in zip(arguments.features, arguments.images, strict=True):
            costs = []
            for count in (1, 1 + images):
                table = write_pictures(folder / f"{kind}-{count}", count)
                measure("prepare", "custom", "--source", table, data)
                costs.append(
                    measure("extract", "custom", "--features", kind, "--from", origin, data)
                )
            one, many = costs
            speed = round(images / (many.seconds - one.seconds), 3)
            line = {"images_per_s": speed, "one_image_s": one.seconds, "peak_mb": many.peak_mb}
            print(json.dumps({"features": kind} | line), flush=True)


if __name__ == "__main__":
    main()
