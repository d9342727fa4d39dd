"""Pictures that are inside a table, as in Hugging Face's Parquet, become files in a folder."""

import io
from pathlib import Path, PureWindowsPath
from typing import Any

from data_prep.datasets.picture_folder import PICTURE_SUFFIXES, short_digest
from data_prep.datasets.rows import Row
from universal_vqa.errors import UserError
from universal_vqa.files import replacing


class EmbeddedPictures:
    """Equal bytes are one picture. Without a folder, pictures are named and nothing is written."""

    def __init__(self, folder: Path | None):
        self.folder = folder
        self.keys: dict[str, str] = {}  # by name
        self._names: dict[str, str] = {}  # by digest
        self._taken: set[str] = set()

    def name_of(self, row: Row, cell: Any) -> str:
        """For a cell that is {"bytes", "path"}, bytes, a PIL image, or a list of one of these."""
        if isinstance(cell, list):
            if len(cell) > 1:
                raise row.error(f"there are {len(cell)} pictures, and a question takes one.")
            cell = cell[0] if cell else ""
        if isinstance(cell, dict) and cell.keys() & {"bytes", "path"}:
            content, path = cell.get("bytes"), cell.get("path") or ""
            return self._add(row, content, path) if content else path
        if hasattr(cell, "save"):
            cell = _encoded(cell)
        if not isinstance(cell, bytes | str):
            raise row.error("the image must be a file's name, a file's bytes or a PIL image.")
        return cell if isinstance(cell, str) else self._add(row, cell, "")

    def _add(self, row: Row, content: bytes, path: str) -> str:
        if (digest := short_digest(content)) in self._names:
            return self._names[digest]
        name = PureWindowsPath(path).name  # which ends at either kind of slash
        if Path(name).suffix.lower() not in PICTURE_SUFFIXES or name.startswith("."):
            name = digest + _suffix(row, content)
        elif name.casefold() in self._taken:
            name = f"{digest}{Path(name).suffix}"
        self._taken.add(name.casefold())
        self._names[digest], self.keys[name] = name, f"{name}@{digest}"
        if self.folder:
            with replacing(self.folder / name) as partial:
                partial.write_bytes(content)
        return name


def _encoded(image: Any) -> bytes:
    from universal_vqa.vision.pictures import open_picture

    open_picture(image).save(content := io.BytesIO(), "PNG", compress_level=1)
    return content.getvalue()


def _suffix(row: Row, content: bytes) -> str:
    from universal_vqa.vision.pictures import picture_format

    try:
        return f".{picture_format(io.BytesIO(content)).lower()}"
    except UserError as error:
        raise row.error(str(error)) from None
