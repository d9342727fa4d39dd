"""`uvqa data`."""

import argparse
import contextlib
import itertools
import json
from pathlib import Path

from data_prep.inventory import Inventory, remove, rows_of, size_of
from universal_vqa.cli import flags
from universal_vqa.data.catalog import data_root, open_dataset
from universal_vqa.errors import UserError

ROWS_SHOWN = 5  # of each split


def declare(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    summaries = {
        "ls": (_list, "say what is prepared, from where and how large"),
        "show": (_show, "print a dataset's questions"),
        "rm": (_remove, "delete a dataset, with the features that no other uses"),
    }
    for name, (action, summary) in summaries.items():
        command = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(action=action)
        flags.add_data_dir(command)
    show, rm = actions.choices["show"], actions.choices["rm"]
    show.add_argument("name", metavar="NAME")
    show.add_argument("--split", help="only this one")
    show.add_argument("--json", action="store_true", help="every question, one on a line")
    rm.add_argument("name", metavar="NAME", help="a dataset, or a folder that `ls` calls unused")
    rm.add_argument("--features", default="", metavar="KIND", help="delete only these features")
    rm.add_argument("--yes", action="store_true", help="do not ask first")


def run(arguments: argparse.Namespace) -> None:
    arguments.action(data_root(arguments.data_dir), arguments)


def _list(root: Path, arguments: argparse.Namespace) -> None:
    inventory = Inventory(root)
    print(f"{root} holds {len(inventory.datasets) + len(inventory.unreadable)} datasets.")
    for name in inventory.datasets:
        _describe(inventory, name)
    for name, problem in inventory.unreadable.items():
        print(f"\n{name}: {problem}")
    if unused := inventory.unused():
        print("\nUnused by any of them:")
        for name, folder in unused.items():
            print(f"{_size(folder)}  {name}")


def _describe(inventory: Inventory, name: str) -> None:
    dataset = inventory.datasets[name]
    kind = "generated" if dataset.generated else dataset.kind
    print(f"\n{name}: {kind}, from {dataset.origin or dataset.source}")
    splits = ", ".join(f"{split} {count:,}" for split, count in dataset.splits.items())
    print(f"{_size(dataset.folder.parent)}  questions: {splits}")
    others = inventory.others_using(dataset.feature_folder(""), name)
    for store in dataset.store_names():
        shared = f", shared with {', '.join(others)}" if others else ""
        print(f"{_size(dataset.feature_folder(store))}  {store} features{shared}")
    if (pictures := Path(dataset.source)) in inventory.folders(name):
        print(f"{_size(pictures)}  pictures")


def _show(root: Path, arguments: argparse.Namespace) -> None:
    dataset = open_dataset(root, arguments.name)
    splits = dataset.named_splits([arguments.split] if arguments.split else dataset.splits)
    if arguments.json:
        for row in (row for split in splits for row in rows_of(dataset, split)):
            print(json.dumps(row))
        return
    _describe(Inventory(root), dataset.name)
    for split in splits:
        print(f"\n{split}")
        for row in itertools.islice(rows_of(dataset, split), ROWS_SHOWN):
            answers = " | ".join(dict.fromkeys(row["answers"])) or "(no answer)"
            line = f"  {row['id']}  {row['image']}  {row['question']}  {answers}"
            print("".join(letter if letter.isprintable() else " " for letter in line))
    print("\n--json prints every question.")


def _remove(root: Path, arguments: argparse.Namespace) -> None:
    going, kept = Inventory(root).removable(arguments.name, arguments.features)
    for folder, users in kept.items():
        print(f"{folder} stays, for {', '.join(users)}.")
    if not going:
        return
    print("To delete:", *(f"{_size(folder)}  {folder}" for folder in going), sep="\n")
    if not (arguments.yes or _agrees()):
        raise UserError("Nothing was deleted. Answer yes, or add --yes.")
    # Another dataset may have been prepared on these features while the question waited.
    still, _ = Inventory(root).removable(arguments.name, arguments.features)
    remove([folder for folder in going if folder in still])
    print("Deleted.")


def _agrees() -> bool:
    with contextlib.suppress(EOFError):
        return input("Delete? [y/N] ").strip().lower() in ("y", "yes")
    return False


def _size(folder: Path) -> str:
    from tqdm import tqdm

    return f"{tqdm.format_sizeof(size_of(folder), 'B'):>9}"
