"""`uvqa generate`."""

import argparse
from pathlib import Path


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=Path, metavar="OUT", help="a new or empty folder")
    parser.add_argument("--scenes", type=int, default=70_000, help="in the training split")
    parser.add_argument(
        "--questions", type=int, default=10, help="about each of those, and one a template at most"
    )
    parser.add_argument("--val_scenes", type=int, help="default: 15 for every 70 in training")
    parser.add_argument("--templates", type=Path, help="a folder of templates in CLEVR's format")
    parser.add_argument(
        "--palette", default="all", help="all, A, B, a JSON file, or cogent for its three splits"
    )
    parser.add_argument("--images", action="store_true", help="also draw each scene")
    parser.add_argument("--captions", action="store_true", help="also describe each scene")
    parser.add_argument("--seed", type=int, default=0)


def run(arguments: argparse.Namespace) -> None:
    from data_prep.scenes.generate import CAPTIONS, generate

    counts = generate(
        arguments.out,
        scenes=arguments.scenes,
        val_scenes=arguments.val_scenes,
        questions=arguments.questions,
        templates=arguments.templates,
        palette=arguments.palette,
        seed=arguments.seed,
        images=arguments.images,
        captions=arguments.captions,
    )
    for split, count in counts.items():
        print(f"{split}: {count:,} questions")
    kind = "pooled_pyramid" if arguments.images else "scene"
    source = f"{'cogent' if arguments.palette == 'cogent' else 'clevr'} --source {arguments.out}"
    print(f"Next: uvqa prepare {source} --name generated --features {kind}")
    if arguments.captions:
        print(f"      uvqa prepare captions --source {arguments.out / CAPTIONS} --features {kind}")
