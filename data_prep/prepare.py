"""`uvqa prepare`: a release's questions to a TFDS dataset."""

import collections
import hashlib
import logging
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from data_prep.datasets.release import Release, text_problem
from universal_vqa.data import catalog
from universal_vqa.data.answers import learned_answers, upper_bound
from universal_vqa.data.catalog import Dataset
from universal_vqa.data.question import Question
from universal_vqa.data.question_set import Encoded, encode, write_splits
from universal_vqa.data.vocabulary import commonest
from universal_vqa.errors import UserError
from universal_vqa.files import sole_writer

logger = logging.getLogger(__name__)


def prepare(
    release: Release, kind: str, name: str, root: Path, splits: Sequence[str] = ()
) -> Dataset:
    """Any earlier dataset of that name stays whole until the new one is."""
    release.check_splits(splits)
    home = catalog.question_folder(root, name)
    with sole_writer(home):
        previous = (home / "dataset.json").exists() and catalog.open_dataset(root, name)
        if previous and release.generated and not previous.generated:
            raise UserError(f"Generated data would replace {name}. Give it another --name.")
        collection, census, partial = release.collection(root), _Census(release), home / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir()
            write_splits(
                partial, {split: census.records(split) for split in splits or release.splits()}
            )
            marks = {split: _mark(collection + digest) for split, digest in census.digests.items()}
            dataset = Dataset(
                root=root,
                name=name,
                kind=kind,
                source=str(release.picture_source(root).resolve()),
                collection=collection,
                generated=release.generated,
                fingerprint=_mark(str(sorted(marks.items()))),
                protocol=release.protocol,
                splits=census.sizes,
                split_marks=marks,
                labelled=census.labelled,
                guesses={group: commonest(seen)[0] for group, seen in census.answers.items()},
                official={} if release.generated else dict(release.official_counts),
            )
            _move_into_place(partial, dataset.folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        dataset.save()
        for folder in home.iterdir():
            if folder.is_dir() and folder != dataset.folder:
                shutil.rmtree(folder)
    _announce(dataset)
    return dataset


def _announce(dataset: Dataset) -> None:
    answers = learned_answers(dataset, dataset.protocol.train_splits)
    for split, size in dataset.splits.items():
        line = f"{dataset.name}/{split}: {size:,} questions"
        if dataset.generated:
            line += ", generated"
        if split in dataset.official:
            line += f" (official: {dataset.official[split]:,})"
        if split not in dataset.labelled:
            line += ", without answers"
        elif answers:
            best = upper_bound(dataset, split, answers)
            line += f"; the {len(answers):,} answers learned allow an accuracy of {best:.2f}"
        logger.info(line)


def _mark(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _move_into_place(partial: Path, folder: Path) -> None:
    """File by file, which also repairs a damaged copy of the same content."""
    folder.mkdir(exist_ok=True)
    for cache in folder.glob("*.npz"):
        cache.unlink()
    for file in partial.iterdir():
        file.replace(folder / file.name)


class _Census:
    """Checks, counts and fingerprints questions on their way to disk."""

    def __init__(self, release: Release):
        self.release = release
        self.digests: dict[str, str] = {}
        self.sizes: dict[str, int] = {}
        self.labelled: list[str] = []
        self.answers: dict[str, collections.Counter] = collections.defaultdict(collections.Counter)

    def records(self, split: str) -> Iterator[Encoded]:
        protocol, where = self.release.protocol, f"{self.release.path}, split {split}"
        ids: set[str] = set()
        unanswered = []
        digest = hashlib.sha256()
        questions = self.release.questions(split)
        for question in tqdm(questions, f"prepare {split}", unit=" questions", disable=None):
            _check(question, ids, where)
            targets = self.release.targets(question) if question.answers else {}
            if not question.answers:
                unanswered.append(question.id)
            elif split in protocol.train_splits and protocol.guess_by in question.types:
                self.answers[question.types[protocol.guess_by]][next(iter(targets))] += 1
            record = encode(question._replace(targets=targets))
            digest.update(b"\0".join(record))
            yield record
        if not ids:
            raise UserError(f"{where} has no questions. Check the dataset's name and --source.")
        if 0 < len(unanswered) < len(ids):
            raise UserError(
                f"{where}: {len(unanswered):,} of {len(ids):,} questions have no answer, first "
                f"{unanswered[0]}. A split needs answers for all of its questions or for none."
            )
        self.sizes[split], self.digests[split] = len(ids), digest.hexdigest()
        if not unanswered:
            self.labelled.append(split)


def _check(question: Question, ids: set[str], where: str) -> None:
    if question.id in ids:
        raise UserError(f"{where}: question id {question.id} occurs twice. Ids must differ.")
    ids.add(question.id)
    if problem := text_problem(question.text):
        raise UserError(f"{where}: question {question.id} {problem}")
