"""What a checkpoint says of itself, beside its arrays."""

from typing import Any

import msgspec

from universal_vqa import __version__
from universal_vqa.checkpoints.blip_spec import BlipSpec
from universal_vqa.checkpoints.specs import DetectorSpec, ModelSpec, RewriterSpec
from universal_vqa.data.feature_store import FeatureStore
from universal_vqa.data.learned import Learned
from universal_vqa.errors import UserError

FORMAT = 2


class CaptionRecord(msgspec.Struct):
    """What a zero-shot run kept out of its training."""

    left_out: dict[str, int]  # captioned images, by the benchmark that asks about them
    kept: list[str]  # the benchmarks whose images were not left out
    images: dict[str, list[str]] = {}  # by collection: what version 1 had in the place of `learned`


class RunMetadata(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    version: str = __version__
    config: dict[str, Any] = {}  # with every value resolved
    requested: dict[str, Any] = {}  # by dotted key, what the resolved ones were before
    data_dir: str = ""
    fingerprints: dict[str, str] = {}  # of what it learns from, which resuming needs unchanged
    train_splits: list[str] = []  # its parents' too
    seen: list[str] = []  # their fingerprints
    # It is large, so it is saved once, beside the checkpoints: see `Checkpoint.learned`.
    learned: Learned | None = None
    holds_out_by_name: bool = False  # version 1 went by a picture's name, and not its content
    holds_out_new_pictures: bool = False  # none that a parent learned from
    # Imported features do not say which detector made them, so a run remembers an image of each
    # collection, with the checksum of its features.
    feature_checksums: dict[str, tuple[str, int]] = {}
    zero_shot: CaptionRecord | None = None
    # One of these four.
    model: ModelSpec | None = None
    blip: BlipSpec | None = None
    detector: DetectorSpec | None = None
    rewriter: RewriterSpec | None = None

    @property
    def spec(self) -> Any:
        return self.model or self.blip or self.detector or self.rewriter

    def check_imported_features(self, collection: str, store: FeatureStore) -> None:
        image, checksum = self.feature_checksums.get(collection, ("", 0))
        if image in store.rows and store.checksum(image) != checksum:
            raise UserError(
                f"{store.folder} has other features for image {image} than the run was trained on. "
                "Import the earlier ones again, or train in another --workdir."
            )


class Progress(msgspec.Struct):
    """The host's part of a run's state."""

    step: int = 0
    best_score: float | None = None
    epochs_since_best: int = 0
    epoch_loss: float | None = None

    @property
    def rank(self) -> float:
        """Among checkpoints. With nothing held out, later is better."""
        return self.step if self.best_score is None else self.best_score
