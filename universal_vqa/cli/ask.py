"""`uvqa ask`."""

import argparse
import glob
import itertools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import universal_vqa
from universal_vqa.cli import flags, process
from universal_vqa.errors import UserError

if TYPE_CHECKING:
    from universal_vqa.inference.predictor import Predictor
    from universal_vqa.reporting.answer_table import Asked

USAGE = """\
%(prog)s MODEL PICTURE... QUESTION... [--out FILE] [options]
       %(prog)s MODEL --questions TABLE --out FILE [options]
       %(prog)s RUN --image_id ID QUESTION... [options]"""


def declare(parser: argparse.ArgumentParser) -> None:
    parser.usage = USAGE
    parser.add_argument("run", metavar="MODEL", help="a run's folder, or Salesforce/blip-vqa-base")
    parser.add_argument(
        "texts",
        nargs="*",
        metavar="PICTURE QUESTION",
        help="files, folders or globs, then questions",
    )
    parser.add_argument("--questions", type=Path, metavar="TABLE", help="with image and question")
    parser.add_argument(
        "--images", type=Path, metavar="DIR", help="that table's pictures, if not beside it"
    )
    parser.add_argument(
        "--columns", type=flags.columns, default={}, metavar="FIELD=NAME,...", help="as in prepare"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="write a .csv or .jsonl table")
    parser.add_argument("--choices", default="", metavar="A,B", help="the only answers allowed")
    parser.add_argument("--image_id", metavar="ID", help="a prepared image, in a picture's place")
    parser.add_argument("--dataset", help="where that image is (default: the one trained on)")
    parser.add_argument("--top", type=int, default=3, help="answers to show for each question")
    parser.add_argument("--json", action="store_true", help="print one line of JSON for each")
    parser.add_argument(
        "--from", dest="origin", metavar="PATH", default="", help="the extractor, if it has moved"
    )
    flags.add_data_dir(parser)
    parser.set_defaults(overrides=[])  # what follows a flag, which argparse does not add to `texts`


def run(arguments: argparse.Namespace) -> None:
    if unknown := [text for text in arguments.overrides if text.startswith("-")]:
        raise UserError(f"There is no flag {unknown[0]}. See `uvqa ask --help`.")
    texts, out = [*arguments.texts, *arguments.overrides], arguments.out
    choices = [choice.strip() for choice in arguments.choices.split(",") if choice.strip()]
    pictures, questions = ([], texts) if arguments.image_id else _divide(texts)
    if arguments.questions and (texts or not out):
        raise UserError("Give --questions TABLE with --out FILE, and with no picture or question.")
    if not arguments.questions and not questions:
        raise UserError('Give a picture and a question: uvqa ask MODEL IMAGE "What is this?"')
    if out and arguments.image_id:
        raise UserError("--out is for pictures. `uvqa eval` answers about prepared images.")
    if out:
        return _write_table(arguments, pictures, questions, choices)

    process.start_jax()
    model = universal_vqa.load(arguments.run, arguments.origin)
    if arguments.image_id:
        images = [model.stored_regions(arguments.image_id, arguments.dataset, arguments.data_dir)]
    else:
        images = list(_files(pictures))  # type: ignore[arg-type]
    model.check(questions)
    replies = model.answer_each(((image, questions) for image in images), arguments.top, choices)
    problems = dict[str, None]()
    for (image, question), reply in zip(itertools.product(images, questions), replies, strict=True):
        if isinstance(reply, UserError):
            problems[str(reply)] = None
        else:
            about = {} if images == pictures[:1] or arguments.image_id else {"image": image}
            _show(about | {"question": question}, reply, model.caveats(question), arguments.json)
    if problems:
        raise UserError("\n".join(problems))


def _show(asked: dict[str, Any], answers: Sequence[Any], caveats: list[str], as_json: bool) -> None:
    if as_json:
        listed = [answer._asdict() for answer in answers]
        found = {"answers": listed, "confidence": answers[0].confidence, "caveats": caveats}
        print(json.dumps(asked | found), flush=True)
        return
    sure = answers[0].confidence
    notes = caveats if sure is None else [f"confidence {sure:.0%}", *caveats]
    print(": ".join(asked.values()) + "".join(f"  ({note})" for note in notes))
    for answer, score in answers:
        print(f"  score={score:.3f}  {answer}", flush=True)


def _write_table(
    arguments: argparse.Namespace, pictures: list[str], questions: list[str], choices: list[str]
) -> None:
    from universal_vqa.reporting.answer_table import Asked, check_output, write_answers

    out, table = arguments.out, arguments.questions
    if table and out.exists() and out.samefile(table):
        raise UserError(f"--out would replace the questions in {table}. Choose another.")
    check_output(out)
    process.start_jax()
    model = universal_vqa.load(arguments.run, arguments.origin)
    model.check(questions)
    each = (Asked(f, q, {"image": f, "question": q}) for f in _files(pictures) for q in questions)
    write_answers(model, _rows(arguments, model) if table else each, out, choices)


def _divide(texts: Sequence[str]) -> tuple[list[str], list[str]]:
    """Into pictures, which come first, and questions."""
    from data_prep.datasets.picture_folder import PICTURE_SUFFIXES

    def is_picture(text: str) -> bool:
        looks_like_one = Path(text).suffix.lower() in PICTURE_SUFFIXES or "*" in text
        looks_like_one &= not text.endswith("?")
        return os.path.exists(text) or (looks_like_one and (" " not in text or text != texts[-1]))  # noqa: PTH110 (pathlib's raises on a long name)

    count = 1 + sum(1 for _ in itertools.takewhile(is_picture, texts[1:]))
    if stray := [text for text in texts[count:] if os.path.isfile(text)]:  # noqa: PTH113
        raise UserError(f"{stray[0]} follows the question {texts[count]!r}. Put pictures first.")
    return list(texts[:count]), list(texts[count:])


def _files(pictures: Sequence[str]) -> Iterator[str]:
    from data_prep.datasets.picture_folder import PICTURE_SUFFIXES, pictures_under

    for given in pictures:
        if os.path.isdir(given):  # noqa: PTH112
            found: Iterator[str] = map(str, pictures_under(Path(given)))
        elif os.path.exists(given) or not glob.has_magic(given):  # noqa: PTH110
            found = iter([given])
        else:
            matches = sorted(glob.iglob(os.path.expanduser(given), recursive=True))  # noqa: PTH111, PTH207
            found = (name for name in matches if Path(name).suffix.lower() in PICTURE_SUFFIXES)
        if (first := next(found, None)) is None:
            raise UserError(f"There are no pictures in {given}.")
        yield from itertools.chain([first], found)


def _rows(arguments: argparse.Namespace, model: Predictor) -> Iterator[Asked]:
    from data_prep.datasets.columns import columns_for, field_of
    from data_prep.datasets.custom import question_rows
    from data_prep.datasets.table import Table
    from universal_vqa.data.catalog import data_root
    from universal_vqa.reporting.answer_table import Asked

    root = data_root(arguments.data_dir)  # where pictures that are inside the table are unpacked
    table = Table(arguments.questions, arguments.images, arguments.columns, root=root)
    for row in question_rows(table):
        name, question = table.image(row), field_of(row, "question")
        picture = (
            table.picture_source if name in table.embedded.keys else table.folder.folder
        ) / name
        try:
            model.check([question])
            if name not in table.embedded.keys and table.folder.candidates(name):
                picture = table.folder.find(name, table.files[row.file])
        except UserError as error:
            raise row.error(str(error)) from None
        column = columns_for(row.cells, "image")[0]
        shown = row if isinstance(row.cells[column], str) else row.having(**{column: name})
        yield Asked(str(picture), question, shown.cells)
