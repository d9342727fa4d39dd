"""The answering models, one file each."""

from universal_vqa.errors import choose
from universal_vqa.models.interface import Model
from universal_vqa.models.ramen import Ramen

MODELS: dict[str, type[Model]] = {
    "ramen": Ramen,
}


def model_class(name: str) -> type[Model]:
    return choose(MODELS, name, "model")
