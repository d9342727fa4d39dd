"""The cost of `uvqa extract --features bottom_up`, start-up included, on random 36 x 2048 features.

python benchmarks/import_features.py --forms tsv hdf5 npz --images 2000 8000
"""

import argparse
import base64
import itertools
import json
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from benchmarks.command import measure

RNG = np.random.default_rng(0)
# Like a detector's after its last ReLU: mostly zeros and small values.
FEATURES = RNG.standard_normal((36, 2048), np.float32).clip(0) ** 3
BOXES = np.sort(RNG.random((36, 2, 2), np.float32), axis=1).reshape(36, 4)
SIDE = 480


def write_tsv(folder: Path, images: int) -> None:
    boxes, features = (base64.b64encode(array.tobytes()) for array in (BOXES * SIDE, FEATURES))
    with (folder / "features.tsv").open("wb") as file:
        for image in range(images):
            file.write(b"%d\t%d\t%d\t36\t%b\t%b\r\n" % (image, SIDE, SIDE, boxes, features))


def write_hdf5(folder: Path, images: int) -> None:
    with h5py.File(folder / "train.hdf5", "w") as file:
        file["spatial_features"] = np.tile(BOXES, (images, 1, 1))
        features = file.create_dataset("image_features", (images, *FEATURES.shape), "f4")
        for image in range(images):
            features[image] = FEATURES
    rows = {image: image for image in range(images)}
    (folder / "train_ids_map.json").write_text(json.dumps({"image_id_to_ix": rows}))


def write_npz(folder: Path, images: int) -> None:
    for image in range(images):
        np.savez(folder / str(image), x=FEATURES, bbox=BOXES * SIDE, image_w=SIDE, image_h=SIDE)


WRITERS = {"tsv": write_tsv, "hdf5": write_hdf5, "npz": write_npz}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forms", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--images", type=int, nargs="+", default=[8000])
    arguments = parser.parse_args()
    for form, images in itertools.product(arguments.forms, arguments.images):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as root:
            question = {"question_id": 0, "image_id": 0, "question": "What is this?"}
            Path(folder, "cvqa_test_questions.json").write_text(json.dumps([question]))
            measure("prepare", "cvqa", "--source", folder, "--data_dir", root)
            WRITERS[form](Path(folder), images)
            flags = ["--features=bottom_up", "--from", folder, "--data_dir", root]
            cost = measure("extract", "cvqa", *flags)
        figures = {"images_per_second": round(images / cost.seconds), "peak_mb": cost.peak_mb}
        print(json.dumps({"form": form, "images": images} | figures), flush=True)


if __name__ == "__main__":
    main()
