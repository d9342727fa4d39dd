"""`uvqa ask`."""

import argparse
import json
from pathlib import Path

import universal_vqa
from universal_vqa.cli import flags, process
from universal_vqa.errors import UserError


def declare(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN (IMAGE | --image_id ID) QUESTION [QUESTION ...] [options]"
    parser.add_argument("run", type=Path, metavar="RUN", help="a run's folder")
    parser.add_argument("texts", nargs="+", metavar="IMAGE QUESTION", help="each in quotes")
    parser.add_argument("--image_id", metavar="ID", help="a prepared image, in the place of IMAGE")
    parser.add_argument("--dataset", help="where that image is (default: the one trained on)")
    parser.add_argument("--top", type=int, default=3, help="answers to show for each question")
    parser.add_argument("--json", action="store_true", help="print one line of JSON for each")
    parser.add_argument(
        "--from", dest="origin", metavar="PATH", default="", help="the extractor, if it has moved"
    )
    flags.add_data_dir(parser)


def run(arguments: argparse.Namespace) -> None:

    questions = arguments.texts[0 if arguments.image_id else 1 :]
    if not questions:
        raise UserError('Give a picture and a question: uvqa ask RUN IMAGE "What is this?"')
    process.start_jax()
    model, image = universal_vqa.load(arguments.run, arguments.origin), arguments.texts[0]
    if arguments.image_id:
        image = model.stored_regions(arguments.image_id, arguments.dataset, arguments.data_dir)
    ranked = model.answer(image, questions, arguments.top)
    for question, answers in zip(questions, ranked, strict=True):
        caveats = model.caveats(question)
        if arguments.json:
            listed = [answer._asdict() for answer in answers]
            print(json.dumps({"question": question, "answers": listed, "caveats": caveats}))
            continue
        print(question + "".join(f"  ({caveat})" for caveat in caveats))
        for answer, score in answers:
            print(f"  {score:6.1%}  {answer}")
