"""`uvqa prepare`: a release's questions to a TFDS dataset."""

import collections
import contextlib
import hashlib
import itertools
import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from tqdm import tqdm

from data_prep.datasets.release import Release, text_problem
from universal_vqa.data import catalog
from universal_vqa.data.answers import learned_answers, upper_bound
from universal_vqa.data.catalog import Dataset, scope_of
from universal_vqa.data.feature_store import stored_images
from universal_vqa.data.question import Question, content_of, name_of
from universal_vqa.data.question_set import Encoded, encode, read_questions, write_splits
from universal_vqa.data.vocabulary import commonest
from universal_vqa.errors import UserError
from universal_vqa.files import sole_writer

logger = logging.getLogger(__name__)

NUMBERED_BY_ROW = ("custom", "captions")  # so a new row in one split changes the ids in others


def prepare(
    release: Release, kind: str, name: str, root: Path, splits: Sequence[str] = ()
) -> Dataset:
    """Any earlier dataset of that name stays whole until the new one is, and keeps the
    splits that `splits` does not name."""
    release.check_splits(splits)
    home = catalog.question_folder(root, name)
    with sole_writer(home):
        previous = catalog.open_dataset(root, name) if (home / "dataset.json").exists() else None
        if previous and release.generated and not previous.generated:
            raise UserError(f"Generated data would replace {name}. Give it another --name.")
        collection, partial = release.collection(root), home / "partial"
        census = _Census(release, needs_contents=kind in NUMBERED_BY_ROW)
        records = {split: census.read(split) for split in splits or release.splits()}
        if previous and splits:
            kept = _splits_to_keep(previous, splits, kind, collection)
            records |= {
                split: census.count(split, read_questions(previous, split)) for split in kept
            }
        shutil.rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir()
            write_splits(partial, records)
            if collection.startswith(catalog.OWN_COLLECTION):
                collection = _collection_with_features(root, collection, census, previous)
            exact = {split: _mark(collection + digest) for split, digest in census.digests.items()}
            marks = {split: [mark] for split, mark in exact.items()}
            if kind in NUMBERED_BY_ROW:
                for split, content in census.contents.items():
                    lasting = _lasting_marks(split, content, collection, previous)
                    marks[split] = list(dict.fromkeys([*lasting, exact[split]]))
            dataset = Dataset(
                root=root,
                name=name,
                kind=kind,
                source=str(release.picture_source(root).resolve()),
                origin=str(release.path.resolve()),
                collection=collection,
                generated=release.generated,
                fingerprint=_mark(str(sorted(exact.items()))),
                protocol=release.protocol,
                splits=census.sizes,
                split_marks={split: first for split, (first, *_) in marks.items()},
                other_marks={split: others for split, (_, *others) in marks.items() if others},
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
    _announce_shared_pictures(dataset, census.images)
    if gone := [split for split in previous.splits if split not in marks] if previous else []:
        logger.warning(f"{name} no longer has {', '.join(gone)}, as {release.path} does not.")
    return dataset


def _splits_to_keep(
    previous: Dataset, chosen: Sequence[str], kind: str, collection: str
) -> list[str]:
    kept = [split for split in previous.splits if split not in chosen]
    if kept and (previous.kind, scope_of(previous.collection)) != (kind, scope_of(collection)):
        raise UserError(
            f"{previous.name} has {', '.join(kept)} from another release, which these splits "
            "cannot join. Leave out --splits to replace it all, or give another --name."
        )
    return kept


def _collection_with_features(
    root: Path, usual: str, census: _Census, previous: Dataset | None
) -> str:
    """A folder of pictures that has moved keeps its collection, and so its features."""
    wanted, stored = set().union(*census.images.values()), collections.defaultdict[str, set](set)
    for store in sorted(root.glob(f"features/{catalog.OWN_COLLECTION}*/*/")):
        stored[store.parent.name] |= wanted.intersection(map(content_of, stored_images(store)))
    own = [previous.collection] if previous and stored.get(previous.collection) else []
    similar = [name for name, found in stored.items() if 2 * len(found) > len(wanted)]
    return max([*own, usual, *similar], key=lambda name: len(stored[name]))


def _lasting_marks(
    split: str, content: str, collection: str, previous: Dataset | None
) -> list[str]:
    """A fingerprint that ignores ids and file names, after any that runs know the split by."""
    mark = _mark(scope_of(collection) + content)
    if not previous or split not in previous.splits:
        return [mark]
    is_same = mark in previous.marks(split)
    if not previous.other_marks:  # version 1 had no such fingerprint
        with contextlib.suppress(UserError):  # preparing again also repairs damage
            digest = hashlib.sha256()
            for question in read_questions(previous, split):
                digest.update(_content(question))
            is_same = mark == _mark(scope_of(previous.collection) + digest.hexdigest())
    return [*previous.marks(split), mark] if is_same else [mark]


def _content(question: Question) -> bytes:
    """Without what follows from the reader: targets, and the full stops that 0.1.0 kept."""
    answers = [answer.removesuffix(".") for answer in question.answers]
    kept = question._replace(id="", image=content_of(question.image), answers=answers, targets={})
    return msgspec.json.encode(kept)


def _announce_shared_pictures(dataset: Dataset, images: dict[str, dict[str, str]]) -> None:
    for first, second in itertools.combinations(images, 2):
        # The published test splits contain each other.
        matters = dataset.has_own_pictures or {first, second} & set(dataset.protocol.train_splits)
        if matters and (shared := images[first].keys() & images[second].keys()):
            names = (images[split][min(shared)] for split in (first, second))
            example = " = ".join(dict.fromkeys(map(name_of, names)))
            logger.info(
                f"{dataset.name}: {len(shared):,} of the pictures are in both {first} and "
                f"{second}, such as {example}."
            )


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

    def __init__(self, release: Release, needs_contents: bool):
        self.release, self.needs_contents = release, needs_contents
        self.digests: dict[str, str] = {}
        self.contents: dict[str, str] = {}  # digests without ids and file names
        self.images: dict[str, dict[str, str]] = {}  # each split's keys, by content
        self.sizes: dict[str, int] = {}
        self.labelled: list[str] = []
        self.answers: dict[str, collections.Counter] = collections.defaultdict(collections.Counter)

    def read(self, split: str) -> Iterator[Encoded]:
        """The release's questions, with their targets."""
        questions, targets = self.release.questions(split), self.release.targets
        yield from self.count(
            split, (q._replace(targets=targets(q) if q.answers else {}) for q in questions)
        )

    def count(self, split: str, questions: Iterable[Question]) -> Iterator[Encoded]:
        protocol, where = self.release.protocol, f"{self.release.path}, split {split}"
        ids: set[str] = set()
        unanswered = []
        digest, content, images = hashlib.sha256(), hashlib.sha256(), set()
        for question in tqdm(questions, f"prepare {split}", unit=" questions", disable=None):
            _check(question, ids, where)
            images.add(question.image)
            if not question.answers:
                unanswered.append(question.id)
            elif split in protocol.train_splits and protocol.guess_by in question.types:
                self.answers[question.types[protocol.guess_by]][next(iter(question.targets))] += 1
            record = encode(question)
            digest.update(b"\0".join(record))
            if self.needs_contents:
                content.update(_content(question))
            yield record
        if not ids:
            raise UserError(f"{where} has no questions. Check the dataset's name and --source.")
        if 0 < len(unanswered) < len(ids):
            raise UserError(
                f"{where}: {len(unanswered):,} of {len(ids):,} questions have no answer, first "
                f"{unanswered[0]}. A split needs answers for all of its questions or for none."
            )
        self.sizes[split], self.digests[split] = len(ids), digest.hexdigest()
        self.contents[split] = content.hexdigest()
        self.images[split] = {content_of(image): image for image in sorted(images)}
        if not unanswered:
            self.labelled.append(split)


def _check(question: Question, ids: set[str], where: str) -> None:
    if question.id in ids:
        raise UserError(f"{where}: question id {question.id} occurs twice. Ids must differ.")
    ids.add(question.id)
    if problem := text_problem(question.text):
        raise UserError(f"{where}: question {question.id} {problem}")
