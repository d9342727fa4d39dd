"""What a run that answers questions learns from, and the model that this calls for."""

import collections
import hashlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict
from msgspec import structs

from universal_vqa.checkpoints import migration
from universal_vqa.checkpoints.metadata import RunMetadata
from universal_vqa.checkpoints.restore import Checkpoint, restore
from universal_vqa.checkpoints.specs import ModelSpec
from universal_vqa.data import training_set
from universal_vqa.data.catalog import Dataset, open_dataset
from universal_vqa.data.examples import Part
from universal_vqa.data.learned import Learned, split_digests
from universal_vqa.data.vocabulary import Vocabulary
from universal_vqa.errors import UserError
from universal_vqa.tasks import transfer
from universal_vqa.tasks.task import Setup
from universal_vqa.text.tokenizer import Tokenizer, load_pieces, tokenizer_for


class Source(NamedTuple):
    """A config's training questions, before any are left out or held out."""

    parts: list[Part]
    tokenizer: Tokenizer
    pieces: Sequence[str]
    word_rule: str
    parent: Checkpoint | None  # a resumed run has no more need of it


class TrainingData(NamedTuple):
    parts: list[Part]
    held_out: list[Part]
    metadata: RunMetadata
    parent: Checkpoint | None


def open_source(setup: Setup) -> Source:
    config, parent = setup.config, None
    datasets = [open_dataset(setup.root, name) for name in config.dataset.split("+")]
    if config.init_from and not setup.resumed:
        parent = restore(Path(config.init_from))
        if parent.metadata.blip:
            raise UserError(f"Continue {config.init_from} with --config=configs/pretrained.py.")
        transfer.inherit_config(config, parent.metadata, setup.explicit)
    if earlier := setup.resumed or parent:
        vocabulary, extractor = earlier.spec.vocabulary, earlier.spec.extractor
        pieces, rule = vocabulary.pieces, vocabulary.word_rule
    else:
        pieces = load_pieces(config.word_pieces) if config.word_pieces else ()
        rule, extractor = training_set.word_rule(datasets), None
    tokenizer = tokenizer_for(pieces, rule)
    parts = training_set.open_training_parts(
        datasets, config.train_splits, config.features, tokenizer, config.skip_missing, extractor
    )
    _resolve(config, parts)
    return Source(parts, tokenizer, pieces, rule, parent)


def hold_out(setup: Setup, parts: Sequence[Part]) -> tuple[list[Part], list[Part]]:
    by_name = bool(setup.resumed and setup.resumed.holds_out_by_name)
    return training_set.hold_out(parts, setup.config.holdout, by_name)


def describe(
    setup: Setup,
    source: Source,
    parts: Sequence[Part],
    held_out: Sequence[Part],
    words: collections.Counter[str],
    answers: Sequence[str],
) -> RunMetadata:
    """Of a run that learns those words and answers. A resumed run keeps the ones that it has."""
    config, first, parent = setup.config, parts[0], source.parent
    tokens = min(config.max_tokens, training_set.longest_question(parts))
    vocabulary = Vocabulary(
        training_set.list_words(words), answers, tokens, source.pieces, source.word_rule
    )
    network, extractor = config.network.to_dict(), first.store.extractor
    shown = {key: config[key] for key in ("levels", "sort_regions", "without")}
    spec = ModelSpec(config.model, network, vocabulary, extractor, config.spatial_code, **shown)
    if parent:
        spec = transfer.extend(parent.spec, spec, config.new_head)
    metadata = record(setup, parent, parts, held_out)
    metadata.model = setup.resumed.spec if setup.resumed else spec
    return metadata


def record(
    setup: Setup, parent: Checkpoint | None, parts: Sequence[Part], held_out: Sequence[Part]
) -> RunMetadata:
    """What the run and its parents learn from."""
    first, known = parts[0], setup.resumed.seen if setup.resumed else ()
    marks = {f"{p.dataset.title}/{p.split}": p.dataset.mark(p.split, known) for p in parts}
    chosen = hashlib.sha256(b"".join(part.chosen.tobytes() for part in parts)).hexdigest()[:16]
    metadata = RunMetadata(fingerprints=marks | {"the choice of questions": chosen})
    if setup.resumed:
        setup.resumed.check_imported_features(first.dataset.collection, first.store)
        metadata.train_splits, metadata.seen = setup.resumed.train_splits, setup.resumed.seen
        metadata.holds_out_by_name = setup.resumed.holds_out_by_name
        metadata.holds_out_new_pictures = setup.resumed.holds_out_new_pictures
    else:
        earlier = parent.metadata if parent else RunMetadata()
        metadata.train_splits = [*earlier.train_splits, *marks]
        metadata.seen = [*earlier.seen, *marks.values()]
        metadata.holds_out_new_pictures = not parent or _are_new(held_out, parent, setup)
    metadata.learned = _inherited(setup, parent, marks.values())
    for part in (*parts, *held_out):  # the second chose its best checkpoint
        metadata.learned.add(part.dataset, part.split, part.chosen)
    if first.store.extractor.is_imported:  # computed features name their weights
        image = first.table.images.names[first.table.images.codes[first.chosen.argmax()]]
        metadata.feature_checksums = {
            first.dataset.collection: (image, first.store.checksum(image))
        }
    return metadata


def _are_new(held_out: Sequence[Part], parent: Checkpoint, setup: Setup) -> bool:
    """Whether the parent took no step on their pictures."""
    earlier = parent.metadata
    began_anew = earlier.holds_out_new_pictures and not earlier.config["init_from"]
    if began_anew and earlier.config["holdout"] >= setup.config.holdout:
        return True  # the same lots held them out there
    learned = parent.learned(setup.root)
    pictures = (split_digests(part.dataset, part.split)[part.chosen] for part in held_out)
    return learned.complete and not any(np.isin(p, learned.all_pictures).any() for p in pictures)


def _inherited(setup: Setup, parent: Checkpoint | None, own: Collection[str]) -> Learned:
    """What its parents learned from. `own` are the fingerprints of its own splits."""
    if not setup.resumed:
        return parent.learned(setup.root) if parent else Learned()
    # It is saved only if the run has no such record yet.
    parents = [mark for mark in setup.resumed.seen if mark not in own]
    return migration.work_out_learned(structs.replace(setup.resumed, seen=parents), setup.root)


def _resolve(config: ConfigDict, parts: Sequence[Part]) -> None:
    """Writes down what the datasets decide."""
    resolve_splits(config, parts)
    config.spatial_code = config.spatial_code or training_set.usual_spatial_code(
        training_set.datasets_of(parts), parts[0].store.extractor
    )
    config.max_tokens = config.max_tokens or training_set.token_limit(parts)


def resolve_splits(config: ConfigDict, parts: Sequence[Part]) -> None:
    datasets = training_set.datasets_of(parts)

    def entry(dataset: Dataset, split: str) -> str:
        return f"{dataset.name}/{split}" if len(datasets) > 1 else split

    for dataset in datasets:
        dataset.named_splits(config.eval_splits)  # refuses a wrong name before training
    usual = (entry(d, s) for d in datasets for s in d.protocol.eval_splits if s in d.splits)
    config.eval_splits = config.eval_splits or tuple(usual)
    config.train_splits = tuple(entry(part.dataset, part.split) for part in parts)
    config.features = parts[0].store.folder.name
