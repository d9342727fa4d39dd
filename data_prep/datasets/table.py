"""A user's table, in however many files, read as the flags of `uvqa prepare` say."""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from data_prep.datasets import columns
from data_prep.datasets.embedded_pictures import EmbeddedPictures
from data_prep.datasets.picture_folder import (
    PICTURE_SUFFIXES,
    PictureFolder,
    holds,
    short_digest,
)
from data_prep.datasets.rows import Header, MissingHeaderError, Row, read_rows, record_rows
from data_prep.datasets.split_names import split_named
from data_prep.datasets.table_files import OWN_CODE, table_files
from universal_vqa.errors import UserError

logger = logging.getLogger(__name__)

FLAGS = ("images", "columns", "as_split", "skip_bad_rows", "no_pictures", "root")
NAMES_PREFIX = "names-"  # of a collection whose images have no pictures

Reader = Callable[[Path, Header], Iterable[Row]]


@dataclasses.dataclass
class Table:
    path: Path
    images: Path | None = None
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)  # headings, by field
    as_split: str = ""
    skip_bad_rows: bool = False
    no_pictures: bool = False
    root: Path | None = None  # the data folder, into which embedded pictures are unpacked
    records: Iterable[Mapping[str, Any]] | None = None  # in place of files; `path` names them

    def __post_init__(self) -> None:
        self.columns = columns.chosen_columns(self.columns)
        self.as_split = self.as_split and split_named(self.as_split)
        self.beside = self.path if self.path.is_dir() else self.path.parent
        self.folder = PictureFolder(self.images or self.beside)
        unpacked = self.root and self.root / "pictures" / short_digest(bytes(self.path.resolve()))
        self.embedded = EmbeddedPictures(unpacked)
        self.files: dict[Path, str] = {}  # those being read, with the splits that they are
        self._subfolders: dict[Path, Path] = {}  # where a file's pictures are looked for first
        self._has_files = False  # of pictures
        self._left_out: collections.Counter[str] = collections.Counter()
        self._first_left_out: dict[str, str] = {}

    def rows(
        self,
        is_header: Callable[[Iterable[str]], bool],
        fields: Sequence[str],
        read: Reader = read_rows,
        expand: Callable[[Iterable[Row]], Iterator[Row]] = iter,
    ) -> Iterator[Row]:
        """In order, with the chosen columns renamed. A refusal asks for the `fields`.

        `expand` takes each file's rows, and gives those of the layout that it finds in them.
        """

        def fits(names: Sequence[str]) -> bool:
            is_whole = set(self.columns.values()) <= set(names)
            return is_whole and is_header(self._renamed(dict.fromkeys(names)))

        numbers = [int(name) for name in self.columns.values() if name.isdecimal()]
        header: Header = max(numbers) if numbers and len(numbers) == len(self.columns) else fits
        try:
            for file in self._find_files():
                given = None if self.records is None else record_rows(file, self.records)
                rows = expand(read(file, header) if given is None else given)
                for first in itertools.islice(rows, 1):
                    if not fits(list(first.cells)):
                        raise MissingHeaderError(file, first.place, first.cells)
                    yield from map(self.as_told, itertools.chain([first], rows))
        except MissingHeaderError as error:
            absent = ", which do not fit --columns" if self.columns else ""
            example = ",".join(f"{field}=NAME" for field in fields)
            raise UserError(
                f"{error}{absent}. Say which is which with --columns {example}, by numbers from 1 "
                f"if there is no header. For any other layout, {OWN_CODE}."
            ) from None

    def as_told(self, row: Row) -> Row:
        """The flag decides a row's split, else its column, else its file's name."""
        if self.columns:
            row = row._replace(cells=self._renamed(row.cells))
        if split := self.as_split or (not row.cells.get("split") and self.files.get(row.file)):
            return row.having(split=split)
        return row

    def converted[Value](
        self, rows: Iterable[Row], convert: Callable[[Row], Value]
    ) -> Iterator[Value]:
        for row in rows:
            try:
                value = convert(row)
            except UserError as error:
                self.reject(error)
            else:
                yield value

    def reject(self, error: UserError) -> None:
        if not self.skip_bad_rows:
            raise UserError(f"{error} --skip_bad_rows leaves out such rows.") from None
        self.leave_out("that cannot be used", str(error))

    def leave_out(self, reason: str, where: str) -> None:
        self._left_out[reason] += 1
        self._first_left_out.setdefault(reason, where)

    def report(self) -> None:
        """Counts what was left out since the last report."""
        for reason, count in self._left_out.items():
            rows = f"{count:,} row" if count == 1 else f"{count:,} rows"
            logger.warning(f"Left out {rows} {reason}, first {self._first_left_out[reason]}")
        self._left_out.clear()

    def image(self, row: Row) -> str:
        """The name of the row's picture, as seen from the source's folder."""
        names = columns.columns_for(row.cells, "image")
        if names and not isinstance(cell := row.cells[names[0]], str):
            row = row._replace(cells={"image": self.embedded.name_of(row, cell)})
        name = columns.image_of(row)
        columns.check_characters(row, name)
        if (subfolder := self._subfolders.get(row.file)) and holds(row.file.parent, name):
            return (subfolder / name).as_posix()
        return name

    def key(self, row: Row) -> str:
        """The row's image in the table's `collection`."""
        name = self.image(row)
        if self.no_pictures:
            return without_picture_suffix(name)
        key = self.embedded.keys.get(name) or self._key_of_file(row, name)
        if self._has_files and self.embedded.keys:
            raise row.error(
                "some pictures are files and some are in the table. Prepare them apart."
            )
        return key

    @property
    def picture_source(self) -> Path:
        return (self.embedded.keys and self.embedded.folder) or self.folder.folder

    @property
    def collection(self) -> str:
        if self.no_pictures:
            return NAMES_PREFIX + short_digest(bytes(self.folder.folder))
        return PictureFolder(self.picture_source).collection

    def _key_of_file(self, row: Row, name: str) -> str:
        try:
            key = self.folder.key(name, self.files.get(row.file, ""))
        except UserError as error:
            is_bare = not self._has_files and not self.folder.files
            hint = " If you have features instead, add --no_pictures." if is_bare else ""
            raise row.error(f"{error}{hint}") from None
        self._has_files = True
        return key

    def _renamed(self, cells: dict[str, Any]) -> dict[str, Any]:
        return columns.renamed(cells, self.columns) if self.columns else cells

    def _find_files(self) -> dict[Path, str]:
        self.files = {self.path: ""} if self.records is not None else table_files(self.path)
        if set(self.files.values()) == {"train"}:  # alone, it must also give the pictures of val
            self.files = dict.fromkeys(self.files, "")
        below = (file for file in self.files if file.parent != self.beside and not self.images)
        self._subfolders = {file: file.parent.relative_to(self.beside) for file in below}
        return self.files


def without_picture_suffix(name: str) -> str:
    path = Path(name)
    return name.removesuffix(path.suffix) if path.suffix.lower() in PICTURE_SUFFIXES else name
