"""The datasets' official metrics, on plain strings."""

from universal_vqa.errors import choose
from universal_vqa.scoring.accuracy import accuracy
from universal_vqa.scoring.gqa import gqa_accuracy
from universal_vqa.scoring.score import Metric
from universal_vqa.scoring.tdiuc import mean_per_type
from universal_vqa.scoring.vqa import vqa_accuracy, vqa_accuracy_2016

METRICS: dict[str, Metric] = {
    "accuracy": accuracy,
    "vqa_accuracy": vqa_accuracy,
    "vqa_accuracy_2016": vqa_accuracy_2016,
    "mean_per_type": mean_per_type,
    "gqa_accuracy": gqa_accuracy,
}


def choose_metric(official: str, wanted: str | None = None) -> Metric:
    """A dataset's official metric, or the version of it that is `wanted`."""
    versions = {name: metric for name, metric in METRICS.items() if name.startswith(official)}
    return choose(versions, wanted or official, "metric for this dataset named")
