"""One reader for each release. None imports JAX or TFDS, so scoring starts quickly."""

from data_prep.datasets.clevr import Clevr
from data_prep.datasets.release import Release
from universal_vqa.errors import choose

RELEASES: dict[str, type[Release]] = {
    "clevr": Clevr,
}


def release_class(kind: str) -> type[Release]:
    return choose(RELEASES, kind, "dataset")
