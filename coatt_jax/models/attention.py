"""Parallel and alternating co-attention between an image V and one level Q of a question."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from coatt_jax.kernels.masks import keep_bits
from coatt_jax.kernels.products import product
from coatt_jax.kernels.scoring import tanh_score, weighted_sum
from coatt_jax.kernels.sums import at_least_float32
from coatt_jax.models.batch import Items
from coatt_jax.models.layers import Linear, torch_uniform


class Attended(NamedTuple):
    vector: Float[Array, "batch width"]
    weights: Float[Array, "batch items"]


def pool(x: Items, scores: Float[Array, "batch items"] | None = None) -> Attended:
    """a = softmax(scores) over real items, and x̂ = Σ aᵢ xᵢ. With no scores, a is uniform."""
    if scores is None:
        scores = at_least_float32(jnp.zeros_like(x.values[..., 0]))
    if x.log_prior is not None:
        scores += x.log_prior
    if x.mask is not None:
        scores = jnp.where(x.mask, scores, jnp.finfo(scores.dtype).min)
    weights = nn.softmax(scores, axis=-1)
    return Attended(weighted_sum(weights, x.values), weights)


class Score(nn.Module):
    """w_hᵀ H, where H = dropout(tanh(x + guide))."""

    dropout: float = 0.0

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch items width"], guide: Float[Array, "batch #items width"]
    ) -> Float[Array, "batch items"]:
        init = torch_uniform(x.shape[-1])
        w, bias = self.param("kernel", init, x.shape[-1:]), self.param("bias", init, ())
        bits = keep_bits(self.make_rng("dropout"), x.shape, self.dropout) if self.dropout else None
        return tanh_score(x, guide, w / (1 - self.dropout), bits) + bias


class Attend(nn.Module):
    """x̂ = 𝒜(X; g):  H = tanh(W_x X + (W_g g) 1ᵀ),  a = softmax(w_hxᵀ H),  x̂ = Σ aᵢ xᵢ."""

    dropout: float = 0.0
    uniform: bool = False

    @nn.compact
    def __call__(self, x: Items, g: Float[Array, "batch width"] | None = None) -> Attended:
        if self.uniform:
            return pool(x)
        width = x.table.shape[-1]
        kernel, bias = Linear(width, name="w_x").get_weights(width)
        w_x = x.through(lambda table: product(table, kernel))
        w_g = jnp.zeros_like(w_x[:, 0]) if g is None else Linear(width, name="w_g")(g)
        # W_x's bias is added to the guide: once for each question, not for each of its items.
        guide = (w_g + bias[None]).astype(w_x.dtype)
        return pool(x, Score(self.dropout, name="w_hx")(w_x, guide[:, None]))


class AlternatingCoAttention(nn.Module):
    """ŝ = 𝒜(Q; 0),  v̂ = 𝒜(V; ŝ),  q̂ = 𝒜(Q; v̂).  Each further round starts from q̂."""

    dropout: float = 0.0
    uniform_image: bool = False
    uniform_words: bool = False
    rounds: int = 1

    @nn.compact
    def __call__(self, v: Items, q: Items) -> tuple[Attended, Attended]:
        # ŝ only guides the image's attention, so without that it needs no weights.
        q_hat = Attend(self.dropout, self.uniform_words or self.uniform_image, name="summary")(q)
        for n in range(self.rounds):
            v_hat = Attend(self.dropout, self.uniform_image, name=f"image{n}")(v, q_hat.vector)
            q_hat = Attend(self.dropout, self.uniform_words, name=f"words{n}")(q, v_hat.vector)
        return v_hat, q_hat


def affinity(
    q_w_b: Float[Array, "batch words width"],
    v: Float[Array, "batch regions width"],
    mask: Bool[Array, "batch words"] | None = None,
) -> Float[Array, "batch words regions"]:
    """C = tanh(Qᵀ W_b V), with zeros for padding.

    W_b meets the question first: there are far fewer words than regions.
    """
    c = jnp.tanh(jnp.einsum("btd,bnd->btn", q_w_b, v))
    return c if mask is None else jnp.where(mask[..., None], c, 0)


class ParallelCoAttention(nn.Module):
    """Hᵛ = tanh(W_v V + (W_q Q) C) and Hᑫ = tanh(W_q Q + (W_v V) Cᵀ), each pooled by softmax."""

    dropout: float = 0.0
    uniform_image: bool = False
    uniform_words: bool = False

    @nn.compact
    def __call__(self, v: Items, q: Items) -> tuple[Attended, Attended]:
        width = q.table.shape[-1]
        c = affinity(q.through(Linear(width, name="w_b")), v.values, q.mask)
        w_v, w_q = v.through(Linear(width, name="w_v")), q.through(Linear(width, name="w_q"))
        image = words = None
        if not self.uniform_image:
            image = Score(self.dropout, name="w_hv")(w_v, jnp.einsum("btn,btd->bnd", c, w_q))
        if not self.uniform_words:
            words = Score(self.dropout, name="w_hq")(w_q, jnp.einsum("btn,bnd->btd", c, w_v))
        return pool(v, image), pool(q, words)
