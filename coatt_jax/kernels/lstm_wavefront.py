"""The GPU's form of `run_lstm`: all layers advance together, in an unrolled loop.

Layer l takes word t in step t + l, so each step is one batched product, [x, h] @ [W_x; W_h], and
two fusions, forwards and backwards. The gradient of the weights is one product after the loop.

XLA computes a value that two fusions share in a further kernel. So each fusion here recomputes
the gates from its own copy of `bias`, and barriers mark the values that are to be stored.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jax.lax import optimization_barrier
from jaxtyping import Array, Bool, Float, UInt32

from coatt_jax.kernels.lstm_cell import LSTMWeights, compute_hidden_state, update_cell_state
from coatt_jax.kernels.masks import kept
from coatt_jax.kernels.sums import at_least_float32

# A longer sequence stays a loop, since compilation time grows with the unrolled length.
MAX_UNROLLED_STEPS = 40


class _Masks(NamedTuple):
    continues: Bool[Array, "steps layers rows 1"]
    dropout: UInt32[Array, "steps layers rows packed"] | None  # On each layer's input.


def run_lstm_as_wavefront(
    x: Array,
    continues: Array,
    layers: Sequence[LSTMWeights],
    masks: Sequence[Array | None],
    dropout_rate: float,
) -> Array:
    depth = len(layers)

    def skew(by_layer: Sequence[Any]) -> Array:
        """One [rows, words, n] array for each of the first layers, to [steps, layers, rows, n]."""
        padded = [
            jnp.pad(array.swapaxes(0, 1), ((index, depth - 1 - index), (0, 0), (0, 0)))
            for index, array in enumerate(by_layer)
        ]
        return optimization_barrier(jnp.stack(padded, 1))

    bits = skew([~jnp.zeros_like(masks[0]), *masks]) if masks and masks[0] is not None else None
    # Dropout's rescaling goes into W_x.
    w_x = [layers[0].w_x, *(each.w_x / (1 - dropout_rate) for each in layers[1:])]
    w = [jnp.concatenate([x_part, each.w_h]) for x_part, each in zip(w_x, layers, strict=True)]
    states = _scan_wavefront(
        skew([_constrain_row_major(x)]),
        _Masks(skew([continues[..., None]] * depth), bits),
        jnp.stack(w).astype(x.dtype),
        jnp.stack([each.bias for each in layers])[:, None],
    )
    return _constrain_row_major(states[depth - 1 :].swapaxes(0, 1))


def _constrain_row_major(x: Array) -> Array:
    """Or XLA spreads the loop's time-major layout, and transposes around the model's products."""
    return with_layout_constraint(x, Layout(tuple(range(x.ndim))))


def _make_operand(x: Array, h: Array, masks: _Masks) -> Array:
    """Each layer's input, which is `x` or the `h` of the layer below, beside its own `h`."""
    is_first = jnp.arange(len(h))[:, None, None] == 0
    inputs = jnp.where(is_first, x, jnp.pad(h[:-1], ((1, 0), (0, 0), (0, 0))))
    return jnp.concatenate([kept(inputs, masks.dropout), jnp.where(masks.continues, h, 0)], -1)


def _split_gates(product: Array, bias: Array) -> list[Array]:
    pairs = zip(jnp.split(product, 4, -1), jnp.split(bias, 4, -1), strict=True)
    return [at_least_float32(gate) + gate_bias for gate, gate_bias in pairs]


def _scan(step: Callable[..., Any], state: Any, inputs: tuple, reverse: bool = False) -> Any:
    unroll = len(inputs[0]) <= MAX_UNROLLED_STEPS
    return jax.lax.scan(step, state, inputs, unroll=unroll, reverse=reverse)[1]


@jax.custom_vjp
def _scan_wavefront(
    x: Float[Array, "steps 1 rows width"],
    masks: _Masks,
    w: Float[Array, "layers operand gates"],
    bias: Float[Array, "layers 1 gates"],
) -> Float[Array, "steps rows width"]:
    """The last layer's h at each step."""
    return _scan_forward(x, masks, w, bias)[0]


def _scan_forward(x: Array, masks: _Masks, w: Array, bias: Array) -> tuple[Array, tuple]:
    biases = optimization_barrier((bias, bias))

    def step(state: tuple, inputs: tuple) -> tuple[tuple, tuple]:
        (product, previous_c), (x, masks) = state, inputs
        h = compute_hidden_state(_split_gates(product, biases[0]), previous_c).astype(w.dtype)
        operand = optimization_barrier(_make_operand(x, h, masks))
        product, kept_c = operand @ w, jnp.where(masks.continues, previous_c, 0)
        c = update_cell_state(_split_gates(product, biases[1]), kept_c)
        c, output_c = optimization_barrier((c, c))
        last_h = compute_hidden_state(_split_gates(product[-1], bias[-1]), output_c[-1])
        return (product, c), (last_h.astype(w.dtype), operand, product, previous_c, c)

    zeros = jnp.zeros((len(w), *x.shape[2:]), x.dtype)
    states, *residuals = _scan(step, (jnp.tile(zeros, 4), at_least_float32(zeros)), (x, masks))
    return states, (masks, w, bias, *residuals)


def _scan_backward(residuals: tuple, d_states: Array) -> tuple[Array, None, Array, Array]:
    masks, w, bias, operands, products, previous_cs, cs = residuals
    biases = optimization_barrier((bias, bias, bias))

    def step(state: tuple, inputs: tuple) -> tuple[tuple, tuple]:
        (d_h, d_c), (d_state, masks, product, previous_c, c) = state, inputs

        def pull_back_h(bias: Array, c: Array, d_h: Array) -> tuple:
            return jax.vjp(compute_hidden_state, _split_gates(product, bias), c)[1](d_h)

        def pull_back_c(bias: Array, d_c: Array) -> tuple:
            kept_c = jnp.where(masks.continues, previous_c, 0)
            return jax.vjp(update_cell_state, _split_gates(product, bias), kept_c)[1](d_c)

        d_h += jnp.pad(d_state[None], ((len(w) - 1, 0), (0, 0), (0, 0)))
        d_c += pull_back_h(biases[0], c, d_h)[1]
        c, joined = optimization_barrier((c, jnp.concatenate([d_h, d_c], -1)))  # One fusion.
        d_h, d_c = jnp.split(joined, 2, -1)
        d_gates = *pull_back_c(biases[1], d_c)[0][:3], pull_back_h(biases[1], c, d_h)[0][3]
        d_product = optimization_barrier(jnp.concatenate(d_gates, -1, dtype=w.dtype))
        d_operand = d_product @ w.mT
        _, pull_back_operand = jax.vjp(lambda h: _make_operand(jnp.zeros_like(h), h, masks), d_h)
        (d_h,) = pull_back_operand(at_least_float32(d_operand))
        d_c = jnp.where(masks.continues, pull_back_c(biases[2], d_c)[1], 0)
        return (d_h, d_c), (d_operand[:1, :, : d_h.shape[-1]], d_product)

    zeros, inputs = jnp.zeros_like(cs[0]), (d_states, masks, products, previous_cs, cs)
    d_x, d_products = _scan(step, (zeros, zeros), inputs, reverse=True)
    operands, d_products = (
        _constrain_row_major(array.swapaxes(0, 1).reshape(len(w), -1, array.shape[-1]))
        for array in (operands, d_products)
    )
    return d_x, None, operands.mT @ d_products, d_products.sum(1, bias.dtype, keepdims=True)


_scan_wavefront.defvjp(_scan_forward, _scan_backward)
