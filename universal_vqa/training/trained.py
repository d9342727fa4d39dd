"""A trained model, restored from its run's folder alone."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from flax import nnx

from universal_vqa.errors import UserError
from universal_vqa.training.answerer import Answerer
from universal_vqa.training.checkpoints import (
    Card,
    first_whole,
    read_card,
    read_weights,
    saved_steps,
)
from universal_vqa.training.mesh import Mesh
from universal_vqa.training.weights import Blueprint, Weights

Creator = Callable[[nnx.Rngs], Any]


class Trained(NamedTuple):
    card: Card
    step: int
    blueprint: Blueprint
    weights: Weights  # whole on every device


def _answering_model(card: Card) -> Creator:
    return Answerer.from_card(card).create_model


def restore(
    workdir: Path, which: str = "best", creator: Callable[[Card], Creator] = _answering_model
) -> Trained:
    """`creator` turns a checkpoint's card into the function that builds its model."""
    # A run that has not finished an epoch has no best checkpoint yet.
    candidates = saved_steps(workdir, which) or saved_steps(workdir, "last")
    if not candidates:
        raise UserError(f"{workdir} has no checkpoint. Give the --workdir of a training run.")
    path, card = first_whole(candidates, read_card)
    blueprint = Blueprint(creator(card))
    averaged = blueprint.params if card["config"]["optimizer"]["average_decay"] else {}
    like = Mesh().shapes(Weights(blueprint.params, blueprint.stats, averaged))
    usable = candidates[candidates.index(path) :]
    path, weights = first_whole(usable, lambda path: read_weights(path, like))
    return Trained(card, int(path.name), blueprint, weights)
