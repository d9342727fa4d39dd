"""The answering models, one file each."""

from universal_vqa.errors import UserError
from universal_vqa.models.interface import Model
from universal_vqa.models.ramen import Ramen

MODELS: dict[str, type[Model]] = {
    "ramen": Ramen,
}


def model_class(name: str) -> type[Model]:
    if name not in MODELS:
        raise UserError(f"There is no model {name!r}. Choose from: {', '.join(MODELS)}.")
    return MODELS[name]
