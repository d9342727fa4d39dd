"""Keeping human questions, and the pictures that they are about, out of a zero-shot run."""

import logging
from collections.abc import Sequence

import numpy as np

from universal_vqa.checkpoints.metadata import CaptionRecord, RunMetadata
from universal_vqa.data.benchmark import Benchmark, open_benchmarks
from universal_vqa.data.catalog import Dataset
from universal_vqa.data.examples import Part, open_part
from universal_vqa.data.training_set import datasets_of
from universal_vqa.errors import UserError
from universal_vqa.tasks.task import Setup
from universal_vqa.text.tokenizer import WORDS

logger = logging.getLogger(__name__)


class Decontamination:
    def __init__(self, setup: Setup, parts: Sequence[Part], earlier: RunMetadata | None):
        """`earlier` is the run that this one continues."""
        config, datasets = setup.config, datasets_of(parts)
        _check_sources(datasets, earlier)
        self._kept = [str(name) for name in config.keep_captions_of]
        trained = {(part.dataset.name, part.split) for part in parts}
        synthetic = [
            Benchmark(dataset, split)
            for dataset in datasets
            for split in dataset.named_splits(config.eval_splits)
            if (dataset.name, split) not in trained
        ]
        human = open_benchmarks(setup.root, config.benchmarks)
        if unscored := set(self._kept) - {benchmark.dataset.name for benchmark in human}:
            raise UserError(
                f"--config.keep_captions_of names {min(unscored)}, which is not scored."
            )
        self.benchmarks = [*synthetic, *human]
        self.scored = [b for b in self.benchmarks if _can_score(b, parts[0], setup)]
        self._left_out = dict.fromkeys((benchmark.title for benchmark in self.benchmarks), 0)
        self.parts = [self._clear(part) for part in parts]
        self._announce()
        self.record = CaptionRecord(self._left_out, self._kept)

    def _clear(self, part: Part) -> Part:
        images, barred = part.table.images, set()
        present = images.counts(part.chosen)
        for benchmark in self.benchmarks:
            if benchmark.dataset.name not in self._kept:
                shown = benchmark.shows(present, part.dataset.collection, part.store)
                self._left_out[benchmark.title] += len(shown)
                barred |= shown
        return part.where(np.array([name not in barred for name in images.names])[images.codes])

    def _announce(self) -> None:
        for title, count in self._left_out.items():
            if count:
                logger.info(
                    f"The captions of {count:,} images are left out, as {title} asks about them."
                )
        self.parts = [part for part in self.parts if part.chosen.any()]
        if not self.parts:
            raise UserError(
                "Every captioned image is one that the run would be scored on. Choose other "
                "--config.benchmarks, or add --config.keep_captions_of=NAME."
            )


def _check_sources(datasets: Sequence[Dataset], parent: RunMetadata | None) -> None:
    for dataset in datasets:
        if dataset.kind != "captions":
            raise UserError(
                f"{dataset.name} holds people's questions, and a zero-shot run learns only from "
                "data made by `uvqa prepare captions`. To score on it, add "
                f"--config.benchmarks={dataset.name}; to learn from it, use configs/finetune.py."
            )
    if parent and not parent.zero_shot:
        raise UserError(
            "init_from has learned from labelled questions, so this run would not be zero-shot. "
            "Start from a zero-shot run, or from none."
        )


def _can_score(benchmark: Benchmark, trained: Part, setup: Setup) -> bool:
    """Finds out now what would otherwise end the run after its training."""
    extractor = trained.store.extractor
    if store := benchmark.store(trained.store):
        open_part(benchmark.dataset, benchmark.split, store, WORDS, setup.config.skip_missing)
        return True
    problem = f"{benchmark.title} has no {extractor.kind} features made like the captions'"
    if not setup.resumed and benchmark.dataset.kind != "captions":
        raise UserError(
            f"{problem}. Run:\n  uvqa extract {benchmark.dataset.name} {extractor.flags}"
        )
    logger.info(f"{problem}, so it will not be scored.")
    return False
