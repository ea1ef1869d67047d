"""Kernel ridge regression on question and photo vectors, stacked with the other candidates.

Further axes: the stored training `rows` and `photos`, the `landmarks` (the first rows), the
`common` answers that have weights, and the principal components `question_dim` and `photo_dim`.
"""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from coatt_jax.models.batch import Output, Packing, Reading
from coatt_jax.models.grounded import text_adapter
from coatt_jax.models.grounded.pretrained import GlobalPooling, unit
from coatt_jax.models.layers import DType

COLLECTION = "kernel_ridge"
# k = exp(a (cos q − 1)) (exp(b (cos v − 1)) + c). With c, a similar question counts on any photo.
QUESTION_SHARPNESS, PHOTO_SHARPNESS, QUESTION_ONLY_SHARE = 1.5, 1.0, 0.1
KNOWN_PHOTO_COSINE = 0.98
LOG_FLOOR = 0.02  # Added to a regression score before its logarithm is taken.


class KernelRidgeParams(NamedTuple):
    """The frozen `kernel_ridge` collection."""

    question_centre: Float[Array, " text"]
    question_axes: Float[Array, "text question_dim"]
    photo_centre: Float[Array, " descriptor"]
    photo_axes: Float[Array, "descriptor photo_dim"]
    questions: Float[Array, "rows question_dim"]
    photos: Float[Array, "photos photo_dim"]
    photo_of_row: Int[Array, " rows"]
    weights: Float[Array, "rows common"]
    question_only_weights: Float[Array, "landmarks common"]
    stacking_weights: Float[Array, "2 4"]  # For a new photo and for a known one.


def compute_question_kernel(cosines: Any) -> Any:
    return cosines.__array_namespace__().exp(QUESTION_SHARPNESS * (cosines - 1))


def compute_photo_kernel(cosines: Any) -> Any:
    return cosines.__array_namespace__().exp(PHOTO_SHARPNESS * (cosines - 1)) + QUESTION_ONLY_SHARE


def compute_stacking_terms(logits: Any, kernel_scores: Any, question_scores: Any) -> Any:
    """[batch, answers, 4] from three [batch, answers] arrays, in NumPy or JAX."""
    xp = logits.__array_namespace__()
    logarithms = (xp.log(each.clip(0) + LOG_FLOOR) for each in (kernel_scores, question_scores))
    return xp.stack([logits, kernel_scores, *logarithms], axis=-1)


def split_features(
    features: Float[Array, "images rows channels"], layer_count: int
) -> tuple[Float[Array, "images regions channels"], Float[Array, "images layers channels"]]:
    """The regions, and the backbone's mean token of each layer, which are stored after them."""
    region_count = features.shape[1] - layer_count
    return features[:, :region_count], features[:, region_count:]


def compute_photo_descriptors(
    pooling: GlobalPooling, layer_means: Float[Array, "images layers channels"]
) -> Float[Array, "images descriptor"]:
    """The pooled vector at unit length, followed by the layer means."""
    pooled = unit(pooling.pooled)
    return jnp.concatenate([pooled, layer_means.astype(pooled.dtype)], 1).reshape(len(pooled), -1)


def stack_candidates(
    output: Output,
    arrays: Mapping[str, Any],
    question_vectors: Float[Array, "batch text"],
    descriptors: Float[Array, "batch descriptor"],
) -> Output:
    """Combines `output.logits` with the two regressions in `arrays`, a `KernelRidgeParams`."""
    params = KernelRidgeParams(**jax.tree.map(jnp.asarray, dict(arrays)))
    with jax.default_matmul_precision("highest"):  # Large weights of both signs cancel.
        q = unit((question_vectors - params.question_centre[None]) @ params.question_axes)
        v = unit((descriptors - params.photo_centre[None]) @ params.photo_axes)
        by_question = compute_question_kernel(q @ params.questions.T)
        photo_cosines = v @ params.photos.T
        by_photo = compute_photo_kernel(photo_cosines)[:, params.photo_of_row]
        landmark_count = len(params.question_only_weights)
        regressions = [
            (by_question * by_photo) @ params.weights,
            by_question[:, :landmark_count] @ params.question_only_weights,
        ]
    padding = (0, 0), (0, output.logits.shape[1] - params.weights.shape[1])
    scores = [jnp.pad(each, padding) for each in regressions]
    is_known = photo_cosines.max(1) > KNOWN_PHOTO_COSINE
    weights = params.stacking_weights[is_known.astype(int)]
    return output._replace(
        logits=(compute_stacking_terms(output.logits, *scores) * weights[:, None]).sum(-1),
        candidate_scores=jnp.stack([nn.softmax(output.logits), *scores], axis=-1),
    )


class KernelRidgeModel(nn.Module):
    """The `fast` variant. It has no parameters: the recipe computes all its collections."""

    vocabulary: int
    answers: int
    layer_count: int = 0
    dtype: DType = jnp.float32

    def __call__(
        self,
        features: Float[Array, "images rows channels"],
        tokens: Int[Array, "batch words"],
        image_index: Int[Array, " batch"] | None,
        packing: Packing | None,
        reading: Reading,
    ) -> Output:
        variables: Any = self.variables
        regions, layer_means = split_features(features.astype(self.dtype), self.layer_count)
        head = SimpleNamespace(**{"up": None, **variables["pretrained"]})
        descriptors = compute_photo_descriptors(GlobalPooling.compute(regions, head), layer_means)
        states, adapter = (
            jnp.asarray(reading.states, jnp.float32),
            variables[text_adapter.COLLECTION],
        )
        return stack_candidates(
            Output(jnp.zeros((len(tokens), self.answers)), {}, {}),
            variables[COLLECTION],
            text_adapter.adapt_text(states, tokens > 0, adapter).question_vectors,
            descriptors if image_index is None else descriptors[image_index],
        )
