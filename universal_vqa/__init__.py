"""Visual question answering in JAX and Flax. docs/api.md describes what is exported here."""

import importlib
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from universal_vqa.errors import UserError
from universal_vqa.plugins import allow_imports

if TYPE_CHECKING:
    from universal_vqa.inference.predictor import Predictor

__version__ = "0.2.0"

# By module. They are imported on first use, so that `uvqa --help` and `uvqa score` start no JAX.
_EXPORTS = {
    "config": ["load_config"],
    "data.dataset": ["QuestionDataset", "load_dataset"],
    "evaluation.comparison": ["Comparison", "compare"],
    "evaluation.evaluate": ["evaluate"],
    "evaluation.results": ["Result"],
    "inference.predictor": ["Answer", "Predictor"],
    "models": ["Ban", "Encoder", "Mac", "Qcg", "Ramen", "Rn", "UpDn"],
    "models.interface": ["Batch", "Output", "Sizes", "Targets"],
    "tasks.losses": ["bce", "bce_mean", "softmax"],
    "training.train": ["train"],
    "training.writers": ["MetricWriter"],
    "vision.interface": ["RegionNetwork"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = ["UserError", "allow_imports", "load"]
__all__ += list(_MODULES)


def load(
    run: str | os.PathLike, extractor_from: str | os.PathLike = "", *, imports: Iterable[str] = ()
) -> Predictor:
    """A trained run or a pretrained model, ready for `answer(picture, question)`.

    Args:
        run: The run's folder, or a name such as "Salesforce/blip-vqa-base", or its files' folder.
        extractor_from: Where a run's ResNet, detector or pretrained model is, if it has moved.
        imports: Modules of your own that the run may import, as with `--import`.
    """
    from universal_vqa.inference.predictor import Predictor

    allow_imports(imports)
    return Predictor(run, extractor_from)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
