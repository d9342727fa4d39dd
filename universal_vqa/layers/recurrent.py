"""Recurrent layers over padded sequences, in one direction or both."""

import functools
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from universal_vqa.layers.kernels.product import look_up, on_cpu
from universal_vqa.layers.kernels.recurrence import Cell, State, recur
from universal_vqa.layers.linear import GlorotLinear, Linear, glorot_bound, uniform


class Encoding(NamedTuple):
    states: Float[Array, "B T H"]  # forward ; backward
    summary: Float[Array, "B H"]  # the state with which each direction ends


class Recurrent(nnx.Module):
    """The inputs' share of the gates is one product for all steps; only the state's share loops."""

    cell: ClassVar[Cell]
    from_input: nnx.List[Linear]  # one for each direction

    def state_weights(self) -> list[tuple[Float[Array, "H G"], Float[Array, " G"]]]:
        """The kernel and bias of the state's share, for each direction."""
        raise NotImplementedError

    def __call__(
        self,
        sequence: Float[Array, "B T D"],
        *beside: Float[Array, "B E"],
        mask: Bool[Array, "B T"],
    ) -> Encoding:
        """Reads [sequence_t ; beside] at each step t."""
        orders = self._in_order(sequence)
        parts = [part[None] for part in beside]
        gates = [linear(x, *parts) for linear, x in zip(self.from_input, orders, strict=True)]
        return self._run(gates, mask)

    def read_words(
        self, table: Float[Array, "V D"], tokens: Int[Array, "B T"], mask: Bool[Array, "B T"]
    ) -> Encoding:
        """Reads `table[tokens]`. A small vocabulary is projected first, once for each word."""
        if len(table) >= tokens.size or len(table) >= table.shape[1]:
            return self(table[tokens], mask=mask)
        directions = zip(self.from_input, self._in_order(tokens), strict=True)
        return self._run([look_up(linear(table), order) for linear, order in directions], mask)

    def _in_order(self, x: Array) -> list[Array]:
        """Time first, in the order in which each direction meets the steps."""
        x = x.swapaxes(0, 1)
        return [x, x[::-1]][: len(self.from_input)]

    def _run(self, gates: list[Float[Array, "T B G"]], mask: Bool[Array, "B T"]) -> Encoding:
        run = functools.partial(recur, self.cell)
        directions = [
            (x, *(weights.astype(x.dtype) for weights in own), keep)
            for x, own, keep in zip(gates, self.state_weights(), self._in_order(mask), strict=True)
        ]
        if on_cpu():
            hidden = [run(*direction) for direction in directions]
        else:  # one batched loop halves the kernel launches
            hidden = list(jax.vmap(run)(*map(jnp.stack, zip(*directions, strict=True))))
        states = jnp.concatenate([hidden[0], *(each[::-1] for each in hidden[1:])], -1)
        summary = jnp.concatenate([each[-1] for each in hidden], -1)
        return Encoding(
            states.swapaxes(0, 1).astype(gates[0].dtype), summary.astype(gates[0].dtype)
        )


def _gru_update(from_input: Array, from_state: Array, state: State) -> State:
    x_reset, x_update, x_candidate = jnp.split(from_input, 3, -1)
    h_reset, h_update, h_candidate = jnp.split(from_state, 3, -1)
    reset, update = jax.nn.sigmoid(x_reset + h_reset), jax.nn.sigmoid(x_update + h_update)
    candidate = jnp.tanh(x_candidate + reset * h_candidate)
    return (candidate + update * (state[0] - candidate),)


class GRU(Recurrent):
    """PyTorch's variant, which has two biases for each gate."""

    cell = Cell(_gru_update, state_parts=1)

    def __init__(
        self, inputs: int | Sequence[int], width: int, *, directions: int = 1, rngs: nnx.Rngs
    ):
        linear = functools.partial(Linear, outputs=3 * width, bound=width**-0.5, rngs=rngs)
        self.from_input = nnx.List(linear(inputs) for _ in range(directions))
        self.from_state = nnx.List(linear(width) for _ in range(directions))

    def state_weights(self) -> list[tuple[Float[Array, "H G"], Float[Array, " G"]]]:
        return [(linear.kernels[0][...], linear.bias[...]) for linear in self.from_state]


def _lstm_update(from_input: Array, from_state: Array, state: State) -> State:
    input_gate, candidate, forget_gate, output_gate = jnp.split(from_input + from_state, 4, -1)
    memory = nnx.sigmoid(forget_gate) * state[1] + nnx.sigmoid(input_gate) * jnp.tanh(candidate)
    return nnx.sigmoid(output_gate) * jnp.tanh(memory), memory


class LSTM(Recurrent):
    """TensorFlow's variant: one bias for each gate, and a constant 1 on the forget gate."""

    cell = Cell(_lstm_update, state_parts=2)

    def __init__(self, inputs: int, width: int, *, directions: int = 1, rngs: nnx.Rngs):
        gates, fan_in = 4 * width, inputs + width
        self.from_input = nnx.List(
            GlorotLinear(inputs, gates, fan_in=fan_in, rngs=rngs) for _ in range(directions)
        )
        self.from_state = nnx.List(
            uniform(rngs, (width, gates), glorot_bound(fan_in, gates)) for _ in range(directions)
        )

    def state_weights(self) -> list[tuple[Float[Array, "H G"], Float[Array, " G"]]]:
        forget_bias = jnp.repeat(jnp.array([0.0, 0.0, 1.0, 0.0]), self.from_state[0].shape[0])
        return [(kernel[...], forget_bias) for kernel in self.from_state]
