"""ResNet: He, Zhang, Ren and Sun, "Deep Residual Learning for Image Recognition" (CVPR 2016).

As in the published weights, a bottleneck strides in its 3 x 3 convolution. Batch norm is always
frozen, so it is one scale and one shift for each channel.
"""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Shaped

# ImageNet's, for pixels from 0 to 255.
MEAN, DEVIATION = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
BOTTLENECK_RATIO = 4
# On maps this small, a CPU differentiates a matrix product ten times faster than a convolution.
SMALL_MAP = 4

Maps = Float[Array, "B H W C"]


@dataclasses.dataclass(frozen=True)
class ResNetSettings:
    depths: Sequence[int] = (3, 4, 6, 3)  # ResNet-101 has (3, 4, 23, 3)
    widths: Sequence[int] = (256, 512, 1024, 2048)
    stem_width: int = 64
    bottleneck: bool = True

    def first_stages(self, count: int) -> ResNetSettings:
        return dataclasses.replace(self, depths=self.depths[:count], widths=self.widths[:count])


class Frozen(nnx.Variable):
    """A pretrained array that training leaves alone."""


def convolve(x: Maps, kernel: Float[Array, "K K C D"], stride: int = 1) -> Maps:
    side, kernel, (height, width) = len(kernel), kernel.astype(x.dtype), x.shape[1:3]
    margins = [(side // 2, side // 2)] * 2  # "SAME" would pad one side only when striding
    if side > 1 and max(height, width) > SMALL_MAP:
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), margins, dimension_numbers=layout
        )
    x = jnp.pad(x, [(0, 0), *margins, (0, 0)])
    taps = [
        x[:, i : i + height : stride, j : j + width : stride] for i, j in np.ndindex(side, side)
    ]
    return jnp.concatenate(taps, -1) @ kernel.reshape(-1, kernel.shape[-1])


class ConvNorm(nnx.Module):
    def __init__(self, side: int, inputs: int, outputs: int, stride: int, trainable: bool):
        self.stride = stride
        self.kernel = (nnx.Param if trainable else Frozen)(jnp.zeros((side, side, inputs, outputs)))
        self.scale, self.shift = Frozen(jnp.ones(outputs)), Frozen(jnp.zeros(outputs))

    def __call__(self, x: Maps) -> Maps:
        y = convolve(x, self.kernel[...], self.stride)
        return (y * self.scale[...] + self.shift[...]).astype(x.dtype)


class Block(nnx.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, bottleneck: bool, trainable: bool):
        inner = outputs // BOTTLENECK_RATIO
        layers = (
            [(1, inputs, inner, 1), (3, inner, inner, stride), (1, inner, outputs, 1)]
            if bottleneck
            else [(3, inputs, outputs, stride), (3, outputs, outputs, 1)]
        )
        self.layers = nnx.List(ConvNorm(*layer, trainable) for layer in layers)
        reshapes = inputs != outputs or stride > 1
        self.shortcut = ConvNorm(1, inputs, outputs, stride, trainable) if reshapes else None

    def __call__(self, x: Maps) -> Maps:
        y = self.layers[0](x)
        for layer in self.layers[1:]:
            y = layer(nnx.relu(y))
        return nnx.relu(y + (self.shortcut(x) if self.shortcut else x))


class ResNet(nnx.Module):
    """Its arrays start empty, for `backbone.read_backbone` to fill.

    The stem is frozen, and so are the first `frozen_stages` stages: by default all of them.
    """

    def __init__(self, settings: ResNetSettings, frozen_stages: int | None = None):
        self.width = settings.widths[-1]
        self.stem = ConvNorm(7, 3, settings.stem_width, 2, trainable=False)
        self.stages = nnx.List[nnx.List[Block]]()
        inputs = settings.stem_width
        for index, (depth, width) in enumerate(zip(settings.depths, settings.widths, strict=True)):
            kind = settings.bottleneck, frozen_stages is not None and index >= frozen_stages
            first = Block(inputs, width, 2 if index else 1, *kind)
            rest = (Block(width, width, 1, *kind) for _ in range(depth - 1))
            self.stages.append(nnx.List([first, *rest]))
            inputs = width

    def __call__(
        self, pixels: Shaped[Array, "B H W 3"], dtype: DTypeLike, stages: int | None = None
    ) -> Maps:
        """The maps after that many stages, from RGB values between 0 and 255."""
        x = (pixels.astype(jnp.promote_types(dtype, jnp.float32)) - MEAN) / DEVIATION
        x = nnx.relu(self.stem(x.astype(dtype)))
        return self.through(nnx.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1))), slice(stages))

    def through(self, x: Maps, stages: slice) -> Maps:
        for stage in self.stages[stages]:
            for block in stage:
                x = block(x)
        return x


def stride_after(stages: int) -> int:
    return 2 ** (stages + 1)
