"""Tables as people save them: CSV, JSON or JSON Lines."""

import bisect
import csv
import functools
import itertools
import json
import json.scanner
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from universal_vqa.errors import UserError
from universal_vqa.files import MAX_LINE, limited_lines

TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
DELIMITERS = ",;\t"
TITLE_ROWS = 20  # how far down a header is looked for
UNDECODED = re.compile("[\udc80-\udcff]")
# Numbers stay text. NaN is pandas' empty cell.
AS_TEXT: dict[str, Any] = {"parse_int": str, "parse_float": str, "parse_constant": lambda _: None}
csv.field_size_limit(MAX_LINE)  # a caption may be a whole article


class Row(NamedTuple):
    file: Path
    line: int
    cells: dict[str, Any]  # by `column_name`; numbers stay text, and an empty cell is ""

    def error(self, problem: str) -> UserError:
        return line_error(self.file, self.line, problem)


def line_error(file: Path, line: int, problem: str) -> UserError:
    return UserError(f"{file}, line {line}: {problem}")


@functools.lru_cache(1024)
def column_name(heading: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", heading.lower()))


def without_point(text: str) -> str:
    """Data frames write whole numbers as 2.0."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", text)


def read_rows(file: Path, is_header: Callable[[Sequence[str]], bool]) -> Iterator[Row]:
    """The rows that are not blank. A CSV's header is its first row whose names `is_header`.

    CSV and JSON Lines are read a row at a time.
    """
    lines, is_json = _lines(file), file.suffix.lower().endswith(("json", "jsonl"))
    for line, pairs in _json_rows(file, lines) if is_json else _csv_rows(file, lines, is_header):
        cells = _cells(file, line, pairs)
        if any(cell != "" for cell in cells.values()):
            yield Row(file, line, cells)


def _lines(file: Path) -> Iterator[str]:
    with file.open(encoding="utf-8-sig", errors="surrogateescape") as text:
        is_one_value = file.suffix.lower() == ".json"  # which may well be on one line
        for number, line in enumerate(text if is_one_value else limited_lines(text, file), 1):
            if not line.isascii() and UNDECODED.search(line):
                raise line_error(file, number, "this is not UTF-8 text. Save the file as UTF-8.")
            yield line


Pairs = Iterable[tuple[str, Any]]


def _cells(file: Path, line: int, pairs: Pairs) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for heading, cell in pairs:
        if (name := column_name(heading)) in cells:
            raise line_error(file, line, f"there are two columns {name!r}. Rename one.")
        if name:
            cells[name] = cell.strip() if isinstance(cell, str) else "" if cell is None else cell
    return cells


def _csv_rows(
    file: Path, lines: Iterator[str], is_header: Callable[[Sequence[str]], bool]
) -> Iterator[tuple[int, Pairs]]:
    start, delimiter, header = _find_header(file, lines, is_header)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    width = max(place for place, name in enumerate(header, 1) if name)
    line = start + 1
    try:
        for row in reader:
            if any(cell.strip() for cell in row[width:]):
                raise line_error(
                    file, line, f"too many cells. Put quotes around text with a {delimiter!r}."
                )
            if list(map(column_name, row[:width])) != header[:width]:  # joined files repeat it
                yield line, zip(header, row + [""] * len(header), strict=False)
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise line_error(file, line, f"{error}. Check the quotation marks.") from None


def _find_header(
    file: Path, lines: Iterator[str], is_header: Callable[[Sequence[str]], bool]
) -> tuple[int, str, list[str]]:
    """The number of lines up to and including the header, its delimiter and its names."""
    for number, line in enumerate(itertools.islice(lines, TITLE_ROWS), 1):
        for delimiter in DELIMITERS:
            cells = csv.reader(
                [line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True
            )
            if is_header(names := list(map(column_name, next(cells)))):
                return number, delimiter, names
    raise MissingHeaderError(f"{file}, line 1: there is no header row")


class MissingHeaderError(UserError):
    """The caller knows which columns to ask for."""


class _Object(NamedTuple):
    line: int
    pairs: list[tuple[str, Any]]


def _json_rows(file: Path, lines: Iterator[str]) -> Iterator[tuple[int, Pairs]]:
    """Objects one after another, in a list, or in the one list of objects that an object holds."""
    rest = _json_values(file, lines)
    values = list(itertools.islice(rest, 2))
    if len(values) == 1 and isinstance(only := values[0][1], _Object):
        names = {column_name(name) for name, _ in only.pairs}
        lists = [v for _, v in only.pairs if isinstance(v, list) and v and type(v[0]) is _Object]
        if len(lists) == 1 and not names & {"question", "image", "file_name"}:
            values = [(only.line, lists[0])]
    for line, value in itertools.chain(values, rest):
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, _Object):
                raise line_error(file, line, 'each record must be an object, {"column": value}.')
            yield record.line, [(name, _plain(cell)) for name, cell in record.pairs]


def _json_values(file: Path, lines: Iterator[str]) -> Iterator[tuple[int, Any]]:
    """A line at a time, for as long as each line is one value."""
    line = 0
    decoder = json.JSONDecoder(object_pairs_hook=lambda pairs: _Object(line, pairs), **AS_TEXT)
    for line, text in enumerate(lines, 1):
        try:
            if text.strip():
                yield line, decoder.decode(text)
        except (json.JSONDecodeError, RecursionError):
            yield from _spread_values(file, "\n" * (line - 1) + text + "".join(lines))


def _spread_values(file: Path, text: str) -> Iterator[tuple[int, Any]]:
    breaks = [match.start() for match in re.finditer("\n", text)]

    def located(state: tuple[str, int], *arguments: Any) -> tuple[_Object, int]:
        pairs, end = json.decoder.JSONObject(state, *arguments)  # type: ignore[attr-defined]
        return _Object(bisect.bisect_left(breaks, state[1]) + 1, pairs), end

    # Only the scanner written in Python tells where an object starts.
    decoder: Any = json.JSONDecoder(object_pairs_hook=list, **AS_TEXT)
    decoder.parse_object = located
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    end, anything = 0, re.compile(r"\S")
    while start := anything.search(text, end):
        line = bisect.bisect_left(breaks, start.start()) + 1
        try:
            value, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            line = line if file.suffix.lower() != ".json" else error.lineno
            raise line_error(file, line, f"this is not valid JSON ({error.msg}).") from None
        except RecursionError:
            raise line_error(file, line, "the JSON is nested too deeply.") from None
        yield line, value


def _plain(value: Any) -> Any:
    if isinstance(value, _Object):
        return {name: _plain(inner) for name, inner in value.pairs}
    return list(map(_plain, value)) if isinstance(value, list) else value
