"""One reader for each release. None imports JAX or TFDS, so scoring starts quickly."""

from data_prep.datasets.clevr import Clevr
from data_prep.datasets.release import Release
from universal_vqa.errors import UserError

RELEASES: dict[str, type[Release]] = {
    "clevr": Clevr,
}


def release_class(kind: str) -> type[Release]:
    if kind not in RELEASES:
        raise UserError(f"There is no dataset {kind!r}. Choose from: {', '.join(RELEASES)}.")
    return RELEASES[kind]
