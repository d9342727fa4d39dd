"""Tables as people save them, as rows that know where they stand in their file."""

import csv
import functools
import itertools
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from data_prep.datasets.split_names import SPLIT_NAMES
from data_prep.source import emptying
from universal_vqa.errors import UserError, first_few
from universal_vqa.files import MAX_LINE, limited_lines

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods")
DELIMITERS = ",;\t|"
TITLE_ROWS = 20  # how far down a header is looked for
PARQUET_BATCH = 64  # rows, each of which can hold a picture
UNDECODED = re.compile("[\udc80-\udcff]")
FLICKR_TOKEN = re.compile(r"([^\t]+)#\d+\t(.*)")
ID_COLUMNS = ("question_id", "qid", "id")
RECORD_COLUMNS = {"question", "image", "file_name", "messages", "conversations"}
# Numbers stay as they are written. NaN is pandas' empty cell.
AS_TEXT: dict[str, Any] = {"parse_int": str, "parse_float": str, "parse_constant": lambda _: None}
csv.field_size_limit(MAX_LINE)  # a caption may be a whole article

# Whether these names are the header. A number instead says that there is none, and that the
# columns, of which there are at least so many, are called 1, 2, 3...
Header = Callable[[Sequence[str]], bool] | int


class Row(NamedTuple):
    file: Path
    place: str  # such as "line 5" or "record 5"
    cells: dict[str, Any]  # by `column_name`; numbers are text, and an empty cell is ""

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.file}, {self.place}: {problem}")

    def having(self, **cells: Any) -> Row:
        return Row(self.file, self.place, self.cells | cells)


class MissingHeaderError(UserError):
    """Says what there is. The caller knows which columns to ask for."""

    def __init__(self, file: Path, place: str, names: Iterable[Any]):
        found = [repr(str(name)[:30]) for name in names if name != ""]
        super().__init__(f"{file}, {place}: the columns are {first_few(found, 12) or 'empty'}")


@functools.lru_cache(1024)
def column_name(heading: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", heading.lower()))


def without_point(text: str) -> str:
    """Data frames write whole numbers as 2.0."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", text) if text.endswith(".0") else text


def read_rows(file: Path, is_header: Header) -> Iterator[Row]:
    """The rows that are not blank. Only workbooks and JSON on several lines are held whole."""
    if (suffix := file.suffix.lower()) in JSON_SUFFIXES:
        rows = _json_rows(file)
    elif suffix == ".parquet":
        rows = record_rows(file, _parquet_records(file))
    else:
        rows = (_workbook_rows if suffix in WORKBOOK_SUFFIXES else _text_rows)(file, is_header)
    return (row for row in rows if any(cell != "" for cell in row.cells.values()))


def record_rows(file: Path, records: Iterable[Any]) -> Iterator[Row]:
    for number, record in enumerate(records, 1):
        row = _record_row(file, f"record {number}", record)
        if given := next(filter(None, map(row.cells.get, ID_COLUMNS)), None):
            row = row._replace(place=f"{row.place} (id {given})")
        yield row


def text_lines(file: Path) -> Iterator[str]:
    with file.open(encoding="utf-8-sig", errors="surrogateescape") as text:
        is_one_value = file.suffix.lower() == ".json"  # which may well be on one line
        for number, line in enumerate(text if is_one_value else limited_lines(text, file), 1):
            if not line.isascii() and UNDECODED.search(line):
                raise _error(file, number, "this is not UTF-8 text. Save the file as UTF-8.")
            yield line


def _error(file: Path, line: int, problem: str) -> UserError:
    return Row(file, f"line {line}", {}).error(problem)


def _record_row(file: Path, place: str, record: Any) -> Row:
    if not isinstance(record, Mapping):
        raise Row(file, place, {}).error('each record must be an object, {"column": value}.')
    return _row(file, place, ((column_name(str(key)), cell) for key, cell in record.items()))


def _row(file: Path, place: str, named_cells: Iterable[tuple[str, Any]]) -> Row:
    row = Row(file, place, {})
    for name, cell in named_cells:
        if name in row.cells:
            raise row.error(f"there are two columns {name!r}. Rename one.")
        if name:
            row.cells[name] = cell.strip() if isinstance(cell, str) else _plain(cell)
    return row


def _plain(cell: Any) -> Any:
    if hasattr(cell, "tolist"):  # NumPy's arrays and numbers
        cell = cell.tolist()
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, tuple):
        return list(cell)
    return str(cell) if isinstance(cell, int | float | Path) and type(cell) is not bool else cell


def _text_rows(file: Path, is_header: Header) -> Iterator[Row]:
    lines = text_lines(file)
    top = list(itertools.islice(lines, TITLE_ROWS))
    if top and FLICKR_TOKEN.match(top[0]):
        yield from _flickr_rows(file, itertools.chain(top, lines))
        return
    start, delimiter, header = _find_header(file, top, is_header)
    body = itertools.chain(top[start:], lines)
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                problem = f"too many cells. Put quotes around text with a {delimiter!r}."
                raise _error(file, line, problem)
            yield _under(header, file, f"line {line}", cells)
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise _error(file, line, f"{error}. Check the quotation marks.") from None


def _find_header(file: Path, top: Sequence[str], is_header: Header) -> tuple[int, str, list[str]]:
    """The number of lines up to and including the header, its delimiter and its names."""
    seen = []
    for number, line in enumerate(top, 1):
        # Without names to go by, the delimiter is the one least likely to be part of the text.
        for delimiter in DELIMITERS if callable(is_header) else "\t|;,":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if header := _header(cells, is_header):
                return number if callable(is_header) else 0, delimiter, header
            seen.append((number, cells))
    first = next((number for number, cells in seen if len(list(filter(None, cells))) > 1), 1)
    widest = max((cells for number, cells in seen if number == first), key=len, default=[])
    raise MissingHeaderError(file, f"line {first}", widest)


def _header(cells: Sequence[str], is_header: Header) -> list[str]:
    """The names up to the last, if these cells give the columns that are wanted."""
    if not callable(is_header):
        return [str(place + 1) for place in range(len(cells))] if len(cells) >= is_header else []
    names = [column_name(cell[:1000]) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names if is_header(names) else []


def _under(header: list[str], file: Path, place: str, cells: list[str]) -> Row:
    """Joined files repeat their header, which counts as a blank row."""
    cells = (cells + [""] * len(header))[: len(header)]
    is_repeat = all(column_name(cell) == name for cell, name in zip(cells, header, strict=True))
    return _row(file, place, () if is_repeat else zip(header, cells, strict=True))


def _flickr_rows(file: Path, lines: Iterable[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if match := FLICKR_TOKEN.match(line):
            yield _row(file, f"line {number}", [("image", match[1]), ("caption", match[2])])
        elif line.strip():
            raise _error(file, number, "this is not NAME#N, a tab and a caption, as line 1 is.")


def _workbook_rows(file: Path, is_header: Header) -> Iterator[Row]:
    """Of every sheet that has the columns. A sheet that is named after a split is that split."""
    sheets, is_read = _sheets(file), False
    for title, grid in sheets.items():
        headers = (_header(cells, is_header) for cells in grid[:TITLE_ROWS])
        start, header = next(((n, found) for n, found in enumerate(headers, 1) if found), (0, []))
        if not header:
            continue
        is_read, start = True, start if callable(is_header) else 0
        split = {"split": title} if title.lower() in SPLIT_NAMES and "split" not in header else {}
        for number, cells in enumerate(grid[start:], start + 1):
            row = _under(header, file, f"sheet {title}, row {number}", cells)
            yield row.having(**split) if any(row.cells.values()) else row
    if not is_read:
        title, grid = next(iter(sheets.items()))
        raise MissingHeaderError(file, f"sheet {title}", next(filter(any, grid), []))


def _sheets(file: Path) -> dict[str, list[list[str]]]:
    import python_calamine

    try:
        book = python_calamine.load_workbook(file)
        sheets = (book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names)
        grids = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in sheets}
    except python_calamine.CalamineError as error:
        raise UserError(f"{file} is not a workbook ({error}). Save it again.") from None
    return {
        name: [[without_point(str(cell)) for cell in cells] for cells in grid]
        for name, grid in grids.items()
    }


def _parquet_records(file: Path) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as table:
            # Hugging Face stores a class as its number, and the classes' names apart.
            about = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            features = about.get("info", {}).get("features", {})
            classes = {c: dict(enumerate(f["names"])) for c, f in features.items() if "names" in f}
            for batch in table.iter_batches(PARQUET_BATCH):
                for record in batch.to_pylist():
                    yield record | {c: names.get(record[c]) for c, names in classes.items()}
    except pyarrow.ArrowException as error:
        raise UserError(
            f"{file} is cut short or is not Parquet ({error}). Fetch it again."
        ) from None


def _json_rows(file: Path) -> Iterator[Row]:
    """Objects one after another, in a list, or in the list of objects that an object holds."""
    rest = _json_values(file)
    values = list(itertools.islice(rest, 2))
    if len(values) == 1 and isinstance(only := values[0][1], dict):
        values = [(1, _unwrapped(only) or only)]
    for line, value in itertools.chain(values, rest):
        if isinstance(value, list):
            yield from record_rows(file, emptying(value))
        else:
            yield _record_row(file, f"line {line}", value)


def _unwrapped(whole: dict[str, Any]) -> list[Any]:
    lists = {k: v for k, v in whole.items() if isinstance(v, list) and v and type(v[0]) is dict}
    if not RECORD_COLUMNS.isdisjoint(map(column_name, whole)):
        return []
    if len(lists) > 1 and lists.keys() <= SPLIT_NAMES.keys():
        return [{"split": split} | record for split in lists for record in lists[split]]
    return next(iter(lists.values())) if len(lists) == 1 else []


def _json_values(file: Path) -> Iterator[tuple[int, Any]]:
    """Each with its first line. A line at a time, for as long as each line is one value."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, **AS_TEXT)
    lines = text_lines(file)
    for line, text in enumerate(lines, 1):
        try:
            if not text.isspace():
                yield line, decoder.decode(text)
        except json.JSONDecodeError, RecursionError:
            yield from _spread_values(file, decoder, line, text + "".join(lines))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Repeated keys are kept apart by spaces, so that their row is refused."""
    if len(whole := dict(pairs)) == len(pairs):
        return whole
    return {key + " " * place: value for place, (key, value) in enumerate(pairs)}


def _spread_values(
    file: Path, decoder: json.JSONDecoder, first_line: int, text: str
) -> Iterator[tuple[int, Any]]:
    line, before, end, anything = first_line, 0, 0, re.compile(r"\S")
    while start := anything.search(text, end):
        line, before = line + text.count("\n", before, start.start()), start.start()
        try:
            value, end = decoder.raw_decode(text, before)
        except json.JSONDecodeError as error:
            line = line if file.suffix.lower() != ".json" else first_line + error.lineno - 1
            raise _error(file, line, f"this is not valid JSON ({error.msg}).") from None
        except RecursionError:
            raise _error(file, line, "the JSON is nested too deeply.") from None
        yield line, value
