"""`uvqa data`: what the data folder holds, and what can go without harm to the rest."""

import collections
import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from universal_vqa.data.catalog import Dataset, open_dataset, prepared_names, question_folder
from universal_vqa.data.question import name_of
from universal_vqa.errors import UserError
from universal_vqa.files import sole_writer

PICTURE_AREAS = ("pictures", "generated")  # unpacked from a table, and drawn for a demo
AREAS = ("questions", "features", *PICTURE_AREAS, "downloads")


class Inventory:
    def __init__(self, root: Path):
        self.root = root
        self.datasets: dict[str, Dataset] = {}
        self.unreadable: dict[str, str] = {}  # why, by name
        self.users: dict[Path, list[str]] = collections.defaultdict(list)  # of each folder
        for name in prepared_names(root):
            try:
                self.datasets[name] = open_dataset(root, name)
            except UserError as error:
                self.unreadable[name] = str(error)
            for folder in self.folders(name):
                self.users[folder].append(name)

    def folders(self, name: str) -> list[Path]:
        """A dataset's questions, its features, and any pictures that were made for it."""
        folders = [question_folder(self.root, name)]
        if dataset := self.datasets.get(name):
            folders.append(dataset.feature_folder(""))
            if Path(dataset.source).parent in (self.root / area for area in PICTURE_AREAS):
                folders.append(Path(dataset.source))
        return list(filter(Path.exists, folders))

    def others_using(self, folder: Path, name: str) -> list[str]:
        """A dataset that cannot be read may use any features and pictures."""
        perhaps = [] if folder.parent.name == "questions" else list(self.unreadable)
        return [other for other in (*self.users.get(folder, ()), *perhaps) if other != name]

    def unused(self) -> dict[str, Path]:
        """Downloads, and what no dataset needs any more, by the names that `removable` takes."""
        folders = (folder for area in AREAS for folder in sorted(self.root.glob(f"{area}/*/")))
        return {f"{f.parent.name}/{f.name}": f for f in folders if f not in self.users}

    def removable(self, name: str, features: str = "") -> tuple[list[Path], dict[Path, list[str]]]:
        """The folders that can go, and those that stay, with the datasets that use them."""
        if name in (unused := self.unused()) and not features:
            folders = [unused[name]]
        elif name in self.unreadable and not features:
            folders = self.folders(name)
        else:
            dataset, folders = open_dataset(self.root, name), self.folders(name)
        if features:
            if features not in (names := dataset.store_names()):
                raise UserError(f"{name} has no {features} features: {', '.join(names) or 'none'}.")
            if others := self.others_using(dataset.feature_folder(""), name):
                raise UserError(f"These features also serve {', '.join(others)}, so they stay.")
            return [dataset.feature_folder(features)], {}
        kept = {f: others for f in folders if (others := self.others_using(f, name))}
        return [folder for folder in folders if folder not in kept], kept


def remove(folders: Sequence[Path]) -> None:
    """Refuses while a job writes to any. Of a link, only the link goes."""
    for lock in (lock for folder in folders for lock in sorted(folder.rglob(".lock*"))):
        with sole_writer(lock.parent, lock.name):
            pass
    for folder in folders:
        if folder.is_symlink():
            folder.unlink()
            continue
        # These go first, so that a killed job leaves nothing that looks complete.
        for name in ("dataset.json", "store.json", "shard-*.json"):
            for index in list(folder.rglob(name)):
                index.unlink()
        shutil.rmtree(folder)


def size_of(folder: Path) -> int:
    size = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):  # a running job renames its files
            size += path.lstat().st_size
    return size


def rows_of(dataset: Dataset, split: str) -> Iterator[dict[str, Any]]:
    """The questions as the rows of a table that `uvqa prepare custom` reads."""
    from universal_vqa.data.question_set import read_questions

    for question in read_questions(dataset, split):
        answers = collections.Counter(question.answers).most_common()
        image = name_of(question.image)
        row = {"id": question.id, "split": split, "image": image, "question": question.text}
        caption = {"caption": text} if (text := question.details.get("caption")) else {}
        yield row | {"answers": [a for a, votes in answers for _ in range(votes)]} | caption
