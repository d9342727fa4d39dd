"""The questions behind one of a run's scores, each with the run's answer."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from universal_vqa.data.catalog import Dataset, data_root, open_dataset, prepared_names
from universal_vqa.data.examples import open_matching_store, open_store
from universal_vqa.data.feature_store import FeatureStore
from universal_vqa.data.question import Question
from universal_vqa.data.question_set import read_questions
from universal_vqa.data.table import load_table
from universal_vqa.errors import UserError
from universal_vqa.evaluation.results import Result, find_predictions
from universal_vqa.evaluation.submission import FORMS
from universal_vqa.files import read_json
from universal_vqa.reporting.runs import Entry, Run, stored_metadata
from universal_vqa.text.tokenizer import WORDS


class Predictions:
    def __init__(self, run: Run, entry: Entry, data_dir: Path | None):
        self.run, self.entry = run, entry
        self.dataset = scored_dataset(run.folder, entry, data_dir)

    def __iter__(self) -> Iterator[tuple[Question, str]]:
        """By order, since a row that is added to a user's table changes the ids below it."""
        _, field, _ = FORMS[self.dataset.protocol.results_form]
        given = read_json(find_predictions(self.run.folder, self.entry))
        scored = np.ones(self.dataset.splits[self.entry.split], bool)
        if self.entry.skipped:
            images, rows = load_table(self.dataset, self.entry.split, WORDS).images, self.store.rows
            scored = np.array([name in rows for name in images.names])[images.codes]
        if scored.sum() != len(given):
            raise UserError("Other questions have features than were answered. Run `uvqa eval`.")
        questions = itertools.compress(read_questions(self.dataset, self.entry.split), scored)
        return zip(questions, (each[field] for each in given), strict=True)

    @functools.cached_property
    def store(self) -> FeatureStore:
        if spec := stored_metadata(self.run.folder).spec:
            return open_matching_store(self.dataset, spec.extractor, self.entry.features)
        return open_store(self.dataset, self.entry.features)


def scored_dataset(run: Path, result: Result, data_dir: Path | None) -> Dataset:
    """By its title, which is all that a result has. The split must be as it was scored."""
    trained_from = stored_metadata(run).data_dir
    roots = [Path(trained_from)] if trained_from and not data_dir else []
    for root in [*roots, data_root(data_dir)]:
        for name in sorted(prepared_names(root), key=lambda name: name != result.dataset):
            dataset = open_dataset(root, name)
            if (
                (dataset.title, dataset.generated) == (result.dataset, result.generated)
                and result.split in dataset.splits
                and result.fingerprint in ("", *dataset.marks(result.split))
            ):
                return dataset
    raise UserError(f"{result.dataset} is not prepared as it was for {run}. Try --data_dir.")
