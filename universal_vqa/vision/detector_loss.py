"""Faster R-CNN's four losses, trained jointly."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt8, UInt32

from universal_vqa.layers.spatial import iou
from universal_vqa.vision.boxes import offsets_between
from universal_vqa.vision.detector import HEAD_OFFSET_UNITS, FasterRcnn, Guesses

PARTS = ("objectness_loss", "anchor_loss", "class_loss", "box_loss")
POSITIVE_ANCHOR, NEGATIVE_ANCHOR, POSITIVE_PROPOSAL = 0.7, 0.3, 0.5  # overlaps with an object
ANCHOR_POSITIVE_SHARE, PROPOSAL_POSITIVE_SHARE = 0.5, 0.25  # of a sample, at most
ANCHOR_KNEE, PROPOSAL_KNEE = 1 / 9, 1.0  # where the smooth L1 loss turns linear


class Objects(NamedTuple):
    """What an image holds, padded."""

    boxes: Float[Array, "... G 4"]
    classes: Int[Array, "... G"]  # from 0 to K - 1, and -1 for padding


class Sample(NamedTuple):
    """The anchors or proposals that one image is trained on."""

    chosen: Int[Array, "... S"]
    counts: Bool[Array, "... S"]  # false if there were too few to choose from
    classes: Int[Array, "... S"]  # of the matching object, or -1
    offsets: Float[Array, "... S 4"]  # to that object


def detection_losses(
    model: FasterRcnn,
    pixels: UInt8[Array, "B H W 3"],
    objects: Objects,
    seeds: UInt32[Array, " B"],
    dtype: DTypeLike,
) -> dict[str, Float[Array, " B"]]:
    """The objects' boxes are fractions of the image. `seeds` sample each picture's anchors."""
    settings, anchors = model.settings, jnp.asarray(model.anchors())
    objects = objects._replace(boxes=objects.boxes * model.corner())
    maps, guesses = model.trunk(pixels, dtype)

    @jax.vmap
    def choose(seed: Array, objects: Objects, guesses: Guesses) -> tuple:
        first, second = jax.random.split(jax.random.key(seed))
        of_anchors = sample_anchors(first, anchors, objects, settings.sampled_anchors)
        proposals, real = model.propose(guesses, training=True)
        # With the objects themselves, the head has positives from the first step.
        proposals = jnp.concatenate([proposals, objects.boxes])
        real = jnp.concatenate([real, objects.classes >= 0])
        sample = sample_proposals(second, proposals, real, objects, settings.sampled_proposals)
        chosen = jax.tree.map(lambda x: x[of_anchors.chosen], guesses)
        return of_anchors, chosen, sample, proposals[sample.chosen]

    of_anchors, guessed, of_proposals, proposals = choose(seeds, objects, guesses)
    verdicts = model.head(maps, proposals)
    regressed = verdicts.offsets_for(of_proposals.classes.clip(0))
    losses = (
        optax.sigmoid_binary_cross_entropy(guessed.objectness, of_anchors.classes >= 0),
        _regression(guessed.offsets - of_anchors.offsets, of_anchors, ANCHOR_KNEE),
        optax.softmax_cross_entropy_with_integer_labels(verdicts.logits, of_proposals.classes + 1),
        _regression(
            regressed - of_proposals.offsets / HEAD_OFFSET_UNITS, of_proposals, PROPOSAL_KNEE
        ),
    )
    samples = (of_anchors, of_anchors, of_proposals, of_proposals)
    return {
        name: (loss * sample.counts).sum(1) / sample.counts.sum(1).clip(1)
        for name, loss, sample in zip(PARTS, losses, samples, strict=True)
    }


def sample_anchors(
    key: PRNGKeyArray, anchors: Float[Array, "A 4"], objects: Objects, size: int
) -> Sample:
    """An object's closest anchors are positive however little they overlap it."""
    table = iou(anchors, objects.boxes) * (objects.classes >= 0)
    closest = (table > 0) & (table >= table.max(0) * (1 - 1e-5))  # ties, apart from rounding
    positive = closest.any(1) | (table.max(1) >= POSITIVE_ANCHOR)
    negative = ~positive & (table.max(1) < NEGATIVE_ANCHOR)
    chosen, counts = _draw(key, positive, negative, size, ANCHOR_POSITIVE_SHARE)
    return _label(anchors, objects, table + closest, positive, chosen, counts)


def sample_proposals(
    key: PRNGKeyArray,
    proposals: Float[Array, "P 4"],
    real: Bool[Array, " P"],
    objects: Objects,
    size: int,
) -> Sample:
    table = iou(proposals, objects.boxes) * (objects.classes >= 0)
    positive = real & (table.max(1) >= POSITIVE_PROPOSAL)
    chosen, counts = _draw(key, positive, real & ~positive, size, PROPOSAL_POSITIVE_SHARE)
    return _label(proposals, objects, table, positive, chosen, counts)


def _draw(
    key: PRNGKeyArray,
    positive: Bool[Array, " R"],
    negative: Bool[Array, " R"],
    size: int,
    positive_share: float,
) -> tuple[Int[Array, " S"], Bool[Array, " S"]]:
    """Positives at random up to their share, then negatives."""
    size = min(size, len(positive))
    lots = jax.random.uniform(key, positive.shape, minval=0.5, maxval=1.0)
    drawn, winners = jax.lax.top_k(lots * positive, max(1, int(size * positive_share)))
    priority, chosen = jax.lax.top_k((lots * negative).at[winners].add(2 * drawn), size)
    return chosen, priority > 0


def _label(
    boxes: Float[Array, "R 4"],
    objects: Objects,
    affinity: Float[Array, "R G"],
    positive: Bool[Array, " R"],
    chosen: Int[Array, " S"],
    counts: Bool[Array, " S"],
) -> Sample:
    match, positive = affinity[chosen].argmax(1), positive[chosen]
    offsets = offsets_between(boxes[chosen], objects.boxes[match]) * positive[:, None]
    return Sample(chosen, counts, jnp.where(positive, objects.classes[match], -1), offsets)


def _regression(errors: Float[Array, "B S 4"], sample: Sample, knee: float) -> Float[Array, "B S"]:
    return optax.huber_loss(errors, delta=knee).sum(-1) / knee * (sample.classes >= 0)
