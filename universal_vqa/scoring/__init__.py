"""The datasets' official metrics, on plain strings."""

from universal_vqa.scoring.accuracy import accuracy
from universal_vqa.scoring.score import Metric

METRICS: dict[str, Metric] = {
    "accuracy": accuracy,
}
