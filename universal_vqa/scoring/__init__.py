"""The datasets' official metrics, on plain strings."""

from universal_vqa.errors import choose
from universal_vqa.scoring.accuracy import accuracy
from universal_vqa.scoring.gqa import gqa_accuracy
from universal_vqa.scoring.normalised import normalised_accuracy
from universal_vqa.scoring.score import Metric
from universal_vqa.scoring.tdiuc import mean_per_type
from universal_vqa.scoring.vqa import vqa_accuracy, vqa_accuracy_2016

METRICS: dict[str, Metric] = {
    "accuracy": accuracy,
    "normalised_accuracy": normalised_accuracy,
    "vqa_accuracy": vqa_accuracy,
    "vqa_accuracy_2016": vqa_accuracy_2016,
    "mean_per_type": mean_per_type,
    "gqa_accuracy": gqa_accuracy,
}
OTHER_VERSIONS = {
    "vqa_accuracy": ("vqa_accuracy_2016",),
    "normalised_accuracy": ("accuracy", "vqa_accuracy", "vqa_accuracy_2016"),
}


def choose_metric(official: str, wanted: str | None = None) -> Metric:
    """A dataset's official metric, or the version of it that is `wanted`."""
    names = (official, *OTHER_VERSIONS.get(official, ()))
    versions = {name: metric for name, metric in METRICS.items() if name in names}
    return choose(versions, wanted or official, "metric for this dataset named")
