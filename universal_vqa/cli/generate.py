"""`uvqa generate`."""

import argparse
from pathlib import Path


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=Path, metavar="OUT", help="a new or empty folder")
    parser.add_argument(
        "--scenes", type=int, default=70_000, help="in the training split, with ten questions each"
    )
    parser.add_argument("--templates", type=Path, help="a folder of templates in CLEVR's format")
    parser.add_argument("--palette", default="all", help="all, CoGenT's A or B, or a JSON file")
    parser.add_argument("--images", action="store_true", help="also draw each scene")
    parser.add_argument("--captions", action="store_true", help="also describe each scene")
    parser.add_argument("--seed", type=int, default=0)


def run(arguments: argparse.Namespace) -> None:
    from data_prep.scenes.generate import CAPTIONS, generate

    counts = generate(
        arguments.out,
        scenes=arguments.scenes,
        templates=arguments.templates,
        palette=arguments.palette,
        seed=arguments.seed,
        images=arguments.images,
        captions=arguments.captions,
    )
    for split, count in counts.items():
        print(f"{split}: {count:,} questions")
    kind = "pooled_pyramid" if arguments.images else "scene"
    print(f"Next: uvqa prepare clevr --source {arguments.out} --name generated --features {kind}")
    if arguments.captions:
        print(f"      uvqa prepare captions --source {arguments.out / CAPTIONS} --features {kind}")
