"""Features that the user computed, imported under a name of their choice."""

from pathlib import Path

from data_prep.features.array_files import array_entries
from data_prep.features.importing import import_entries, key_finder
from data_prep.features.request import Request
from universal_vqa.data.feature_store import IMPORTED, Extractor
from universal_vqa.errors import UserError


def extract(request: Request) -> Path:
    assert request.origin
    wanted = {image for images in request.images_by_split.values() for image in images}
    key_of, other = key_finder(request), "none"
    for entry in array_entries(request.origin):
        if key_of(entry) in wanted:
            extractor = Extractor(request.kind, entry.load()[0].shape[1], IMPORTED)
            return import_entries(request, extractor, array_entries(request.origin))
        other = entry.name
    raise UserError(
        f"{request.kind} is no built-in kind, so it is imported, but {request.origin} has none of "
        f"{request.dataset.name}'s images. It has names like {other}, and they are named like "
        f"{min(wanted).rpartition('@')[0] or min(wanted)}. For one array of many images, list "
        "their names in FILE_names.txt beside it."
    )
