"""A narrow recurrence on a CPU, which spends no time on padding.

Its products are cheap, so its time goes to padding and to arrays of all steps' gates, which do not
fit the cache. Here the rows are sorted by length and taken a tile at a time, and each tile stops at
its own longest row. Only states are kept: the backward loop computes the gates again.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Shaped

from universal_vqa.layers.kernels import on_each_shard, product, shards
from universal_vqa.layers.kernels.cell import Cell, State

TILE = 32  # rows
LARGEST_KERNEL = 1 << 16


class Weights(NamedTuple):
    from_input: Float[Array, "D G"]  # for a sequence of tokens, each word's term
    from_state: Float[Array, "H G"]
    state_bias: Float[Array, " G"]


def suits(rows: int, kernel: Float[Array, "H G"], dtype: jnp.dtype) -> bool:
    is_narrow = kernel.size <= LARGEST_KERNEL and dtype == kernel.dtype
    return product.on_cpu() and is_narrow and rows > 2 * TILE and rows % (TILE * shards()) == 0


def recur(
    cell: Cell,
    weights: Sequence[Weights],
    sequence: Shaped[Array, "B T ..."],
    offsets: Sequence[Float[Array, "B G"]],
    mask: Bool[Array, "B T"],
) -> tuple[Float[Array, "B T D*H"], Float[Array, "B D*H"]]:
    """As `recurrence.recur`. `offsets` are what each direction adds to its input's term."""
    return on_each_shard(functools.partial(_in_tiles, cell), weights)(sequence, offsets, mask)


def _in_tiles(
    cell: Cell, weights: Sequence[Weights], sequence: Array, offsets: Sequence[Array], mask: Array
) -> tuple[Array, Array]:
    order = jnp.argsort((mask * jnp.arange(mask.shape[1])).max(1))
    back = jnp.argsort(order)

    def tiled(x: Array) -> Array:
        return _permute(x, order, back).reshape(-1, TILE, *x.shape[1:])

    def untiled(x: Array) -> Array:
        return _permute(x.reshape(-1, *x.shape[2:]), back, order)

    steps = tiled(sequence).swapaxes(1, 2), tiled(mask).swapaxes(1, 2)
    each = [
        _tiles(cell, bool(direction), own, tiled(offset), *steps)
        for direction, (own, offset) in enumerate(zip(weights, offsets, strict=True))
    ]
    states, ends = (jnp.concatenate(parts, -1) for parts in zip(*each, strict=True))
    return untiled(states.swapaxes(1, 2)), untiled(ends)


@jax.custom_vjp
def _permute(x: Array, order: Array, back: Array) -> Array:
    """x[order], whose gradient is a gather too."""
    return x[order]


_permute.defvjp(lambda x, order, back: (x[order], back), lambda back, d: (d[back], None, None))


def _forward(
    cell: Cell, reverse: bool, weights: Weights, offsets: Array, inputs: Array, masks: Array
) -> Any:
    def tile(arrays: tuple[Array, ...]) -> Any:
        offset, x, mask = arrays
        length = _length(mask)

        def step(count: Array, carry: tuple[State, State]) -> tuple[State, State]:
            (state, history), time = carry, length - 1 - count if reverse else count
            state = product.apart(functools.partial(_advance, cell))(
                mask[time], offset, weights.state_bias, *_terms(weights, x[time], state), state
            )
            return state, jax.tree.map(functools.partial(_put, time + 1), history, state)

        # The history has the state of zeros at either end, for either direction to start from.
        zeros = jnp.zeros((len(x) + 2, TILE, len(weights.from_state)), offset.dtype)
        start = (zeros[0],) * cell.state_parts, (zeros,) * cell.state_parts
        return jax.lax.fori_loop(0, length, step, start)

    ends, histories = jax.lax.map(tile, (offsets, inputs, masks))
    return (histories[0][:, 1:-1], ends[0]), (weights, offsets, inputs, masks, histories)


def _backward(cell: Cell, reverse: bool, saved: Any, d_results: tuple[Array, Array]) -> Any:
    weights, offsets, inputs, *others = saved
    to_input, to_state = map(product.transpose, weights[:2])
    are_tokens = inputs.ndim == 3

    @product.apart
    def through_cell(d_state: State, d_output: Array, fixed: Any, *varied: Any) -> Any:
        _, pull_back = jax.vjp(functools.partial(_advance, cell, *fixed), *varied)
        return pull_back((d_state[0] + d_output, *d_state[1:]))

    def tile(d_weights: Weights, arrays: tuple[Any, ...]) -> Any:
        offset, x, mask, history, d_outputs, d_end = arrays
        length = _length(mask)

        def step(count: Array, carry: Any) -> Any:
            d_state, (d_from_input, d_from_state, d_bias), d_offset, d_x = carry
            time = count if reverse else length - 1 - count
            now, state = x[time], tuple(part[time + 2 * reverse] for part in history)
            fixed, terms = (mask[time], offset, weights.state_bias), _terms(weights, now, state)
            d_in, d_h, d_state = through_cell(d_state, d_outputs[time], fixed, *terms, state)
            if are_tokens:
                d_from_input = d_from_input.at[now].add(d_in)
            else:
                d_from_input += product.transpose(now) @ d_in
                d_x = _put(time, d_x, d_in @ to_input)
            d_from_state += product.transpose(state[0]) @ d_h
            d_state = d_state[0] + d_h @ to_state, *d_state[1:]
            return d_state, Weights(d_from_input, d_from_state, d_bias + d_h), d_offset + d_in, d_x

        d_state = d_end, *[jnp.zeros_like(d_end)] * (cell.state_parts - 1)
        d_rows = jnp.zeros_like(offset), None if are_tokens else jnp.zeros_like(x)
        _, d_weights, *d_rows = jax.lax.fori_loop(0, length, step, (d_state, d_weights, *d_rows))
        return d_weights, d_rows

    start = jax.tree.map(jnp.zeros_like, weights._replace(state_bias=offsets[0]))
    d_weights, d_rows = jax.lax.scan(tile, start, (offsets, inputs, *others, *d_results))
    return d_weights._replace(state_bias=d_weights.state_bias.sum(0)), *d_rows, None


_tiles = jax.custom_vjp(lambda *arguments: _forward(*arguments)[0], nondiff_argnums=(0, 1))
_tiles.defvjp(_forward, _backward)


def _terms(weights: Weights, x: Array, state: State) -> tuple[Array, Array]:
    from_input = weights.from_input[x] if x.ndim == 1 else x @ weights.from_input
    return from_input, state[0] @ weights.from_state


def _advance(
    cell: Cell, keep: Array, offset: Array, bias: Array, x: Array, h: Array, state: State
) -> State:
    from_input, from_state = (jnp.split(term, cell.gates, -1) for term in (x + offset, h + bias))
    return cell.step(from_input, from_state, state, keep)


def _length(mask: Bool[Array, "T B"]) -> Array:
    return len(mask) - mask.any(1)[::-1].argmax()


def _put(index: Array, array: Array, value: Array) -> Array:
    return jax.lax.dynamic_update_index_in_dim(array, value, index, 0)
