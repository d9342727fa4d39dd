"""Joining a question to every region. The concatenation is never built: each layer returns its
parts, which `Linear` and the recurrent layers take side by side."""

from flax import nnx
from jaxtyping import Array, Bool, Float

from universal_vqa.layers.linear import Part, Scaled
from universal_vqa.layers.norm import BatchNorm, DoubleBatchNorm


class EarlyFusion(nnx.Module):
    """BatchNorm(r_i ⊕ q). With a question of width 0, BatchNorm(r_i)."""

    def __init__(self, region_width: int, question_width: int):
        self.widths = [region_width, question_width] if question_width else [region_width]
        self.regions = BatchNorm(region_width)
        self.question = BatchNorm(question_width) if question_width else None

    def __call__(
        self, r: Float[Array, "B N D"], q: Float[Array, "B H"], mask: Bool[Array, "B N"]
    ) -> list[Part]:
        standard = self.regions.standardize(r, mask).astype(r.dtype)
        regions = Scaled(standard, self.regions.scale[...], self.regions.shift[...])
        return [regions, self.question(q, mask.sum(1))] if self.question else [regions]


class LateFusion(nnx.Module):
    """BatchNorm(BatchNorm(b_i) ⊕ q). With a question of width 0, BatchNorm(b_i)."""

    def __init__(self, region_width: int, question_width: int):
        self.widths = [region_width, question_width] if question_width else [region_width]
        self.regions = DoubleBatchNorm(region_width) if question_width else BatchNorm(region_width)
        self.question = BatchNorm(question_width) if question_width else None

    def __call__(
        self, b: Float[Array, "B N D"], q: Float[Array, "B H"], mask: Bool[Array, "B N"]
    ) -> list[Float[Array, "B ... _"]]:
        regions = self.regions(b, mask)
        return [regions, self.question(q, mask.sum(1))] if self.question else [regions]
