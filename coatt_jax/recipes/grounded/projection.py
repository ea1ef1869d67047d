"""Reduces question vectors and photo descriptors to the kernel's unit vectors, by PCA."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from coatt_jax.vectors import compute_principal_components, unit

COMPONENT_COUNT = 256
MAX_PCA_PHOTOS = 2000


def project_questions(vectors: np.ndarray) -> dict[str, Any]:
    centre = vectors.mean(0)
    axes = compute_principal_components(vectors - centre, COMPONENT_COUNT)
    questions = unit((vectors - centre) @ axes).astype(np.float16)
    return {"question_centre": centre, "question_axes": axes, "questions": questions}


class PhotoComponents(NamedTuple):
    """The principal components of the pooled vector, and then those of the layer means."""

    centre: np.ndarray
    axes: np.ndarray  # [descriptor, components]. Each of the two blocks has a total variance of 1.
    coordinates: np.ndarray  # [photos, components]
    is_layer_component: np.ndarray

    @classmethod
    def fit(cls, descriptors: np.ndarray) -> "PhotoComponents":
        """`descriptors` is [photos, 1 + layers, channels]. Layer means are standardised."""
        sample = descriptors[:: -(-len(descriptors) // MAX_PCA_PHOTOS)]
        centre, variances = sample.mean(0), sample.var(0) + 1e-12
        variances[0] = variances[0].mean()
        blocks = []
        for block in (slice(1), slice(1, None))[: len(variances)]:
            scales = (variances[block].ravel() * variances[block].size) ** -0.5
            standardised = (sample[:, block] - centre[block]).reshape(len(sample), -1) * scales
            axes = compute_principal_components(standardised, COMPONENT_COUNT)
            blocks.append(scales[:, None] * axes)
        axes = scipy.linalg.block_diag(*blocks)
        parts = np.split(descriptors, range(MAX_PCA_PHOTOS, len(descriptors), MAX_PCA_PHOTOS))
        coordinates = [(part - centre).reshape(len(part), -1) @ axes for part in parts]
        is_layer = np.arange(axes.shape[1]) >= blocks[0].shape[1]
        return cls(centre.ravel(), axes, np.concatenate(coordinates), is_layer)

    def project(self, layer_share: float) -> dict[str, Any]:
        """The layer means get `layer_share` of the variance, and the pooled vector the rest."""
        scales = np.where(self.is_layer_component, layer_share, 1 - layer_share).astype("f4") ** 0.5
        rotation = compute_principal_components(self.coordinates * scales, COMPONENT_COUNT)
        rotation = scales[:, None] * rotation
        photos = unit(self.coordinates @ rotation).astype(np.float16)
        return {"photo_centre": self.centre, "photo_axes": self.axes @ rotation, "photos": photos}
