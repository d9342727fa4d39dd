"""Recurrent layers over padded sequences, in one direction or both."""

import functools
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from universal_vqa.layers.kernels import packed
from universal_vqa.layers.kernels.cell import Cell, Gates, State
from universal_vqa.layers.kernels.product import look_up
from universal_vqa.layers.kernels.recurrence import StateWeights, recur
from universal_vqa.layers.linear import GlorotLinear, Linear, glorot_bound, side_by_side, uniform


class Encoding(NamedTuple):
    states: Float[Array, "B T H"]  # forward ; backward
    summary: Float[Array, "B H"]  # the state with which each direction ends


class Recurrent(nnx.Module):
    """The inputs' term of the gates is one product for all steps; only the state's term loops."""

    cell: ClassVar[Cell]
    from_input: nnx.List[Linear]  # one for each direction

    def state_weights(self) -> list[StateWeights]:
        """The kernel and bias of the state's term, for each direction."""
        raise NotImplementedError

    def __call__(
        self,
        sequence: Float[Array, "B T D"],
        *beside: Float[Array, "B E"],
        mask: Bool[Array, "B T"],
    ) -> Encoding:
        """Reads [sequence_t ; beside] at each step t."""
        parts, weights = [sequence, *beside], self.state_weights()
        if packed.suits(len(mask), weights[0][0], sequence.dtype):
            kernels = [layer.kernels[0][...] for layer in self.from_input]
            return self._packed(kernels, sequence, beside, mask)
        return Encoding(*recur(self.cell, self._project, parts, weights, mask, sequence.dtype))

    def read_words(
        self,
        table: Float[Array, "V D"],
        tokens: Int[Array, "B T"],
        mask: Bool[Array, "B T"],
        dtype: jnp.dtype,
    ) -> Encoding:
        """Reads `table[tokens]`. A small vocabulary is projected first, once for each word."""
        weights = self.state_weights()
        if len(table) < tokens.size and packed.suits(len(mask), weights[0][0], dtype):
            terms = [layer.term(0, table) for layer in self.from_input]
            return self._packed(terms, tokens, (), mask)
        if len(table) >= tokens.size or len(table) >= table.shape[1]:
            return self(table[tokens].astype(dtype), mask=mask)

        def project(directions: Sequence[int], tokens: Int[Array, "..."]) -> Float[Array, "... G"]:
            return look_up(self._project(directions, table.astype(dtype)), tokens)

        return Encoding(*recur(self.cell, project, [tokens], weights, mask, dtype))

    def _packed(
        self, kernels: Sequence[Array], sequence: Array, beside: Sequence[Array], mask: Array
    ) -> Encoding:
        def offset(layer: Linear) -> Float[Array, "B G"]:
            terms = (layer.term(index, part) for index, part in enumerate(beside, 1))
            return sum(terms, jnp.tile(layer.bias[...], (len(mask), 1)))

        pairs = zip(kernels, self.state_weights(), strict=True)
        weights = [packed.Weights(kernel, *of_state) for kernel, of_state in pairs]
        offsets = [offset(layer) for layer in self.from_input]
        return Encoding(*packed.recur(self.cell, weights, sequence, offsets, mask))

    def _project(self, directions: Sequence[int], *parts: Array) -> Float[Array, "... G"]:
        return side_by_side([self.from_input[direction] for direction in directions], *parts)


def _gru_update(from_input: Gates, from_state: Gates, state: State) -> State:
    (x_reset, x_update, x_candidate), (h_reset, h_update, h_candidate) = from_input, from_state
    reset, update = nnx.sigmoid(x_reset + h_reset), nnx.sigmoid(x_update + h_update)
    candidate = jnp.tanh(x_candidate + reset * h_candidate)
    return (candidate + update * (state[0] - candidate),)


class GRU(Recurrent):
    """PyTorch's variant, which has two biases for each gate. A positive `update_bias` makes it
    start out keeping more of its state."""

    cell = Cell(_gru_update, gates=3, state_parts=1)

    def __init__(
        self,
        inputs: int | Sequence[int],
        width: int,
        *,
        directions: int = 1,
        update_bias: float = 0.0,
        rngs: nnx.Rngs,
    ):
        linear = functools.partial(Linear, outputs=3 * width, bound=width**-0.5, rngs=rngs)
        self.from_input = nnx.List(linear(inputs) for _ in range(directions))
        self.from_state = nnx.List(linear(width) for _ in range(directions))
        for layer in self.from_state:
            layer.bias[...] += jnp.repeat(jnp.array([0, update_bias, 0], jnp.float32), width)

    def state_weights(self) -> list[StateWeights]:
        return [(linear.kernels[0][...], linear.bias[...]) for linear in self.from_state]


def _lstm_update(from_input: Gates, from_state: Gates, state: State) -> State:
    input_gate, candidate, forget_gate, output_gate = map(
        jnp.add, from_input, from_state, strict=True
    )
    memory = nnx.sigmoid(forget_gate) * state[1] + nnx.sigmoid(input_gate) * jnp.tanh(candidate)
    return nnx.sigmoid(output_gate) * jnp.tanh(memory), memory


class LSTM(Recurrent):
    """TensorFlow's variant: one bias for each gate, and a constant 1 on the forget gate."""

    cell = Cell(_lstm_update, gates=4, state_parts=2)

    def __init__(self, inputs: int, width: int, *, directions: int = 1, rngs: nnx.Rngs):
        gates, fan_in = 4 * width, inputs + width
        self.from_input = nnx.List(
            GlorotLinear(inputs, gates, fan_in=fan_in, rngs=rngs) for _ in range(directions)
        )
        self.from_state = nnx.List(
            uniform(rngs, (width, gates), glorot_bound(fan_in, gates)) for _ in range(directions)
        )

    def state_weights(self) -> list[StateWeights]:
        forget_bias = jnp.repeat(jnp.array([0.0, 0.0, 1.0, 0.0]), self.from_state[0].shape[0])
        return [(kernel[...], forget_bias) for kernel in self.from_state]
