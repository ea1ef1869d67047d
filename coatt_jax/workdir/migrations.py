"""Converts the arrays of a saved model of format 2 to the current layout."""

from typing import Any

import numpy as np

from coatt_jax.models.grounded import kernel_ridge


def migrate_format_2(variables: dict[str, Any], training_arrays: dict[str, Any]) -> None:
    """In place. Format 2 stacks no question-only regression, so that term gets a weight of 0."""
    if "lexicon" in training_arrays:
        training_arrays["prototypes"] = training_arrays.pop("lexicon")["usual"]
    if "memory" in variables:
        arrays = variables[kernel_ridge.COLLECTION] = variables.pop("memory")
        arrays["stacking_weights"] = np.pad(arrays.pop("mix"), ((0, 0), (0, 1)))
        arrays["question_only_weights"] = np.zeros_like(arrays["weights"][:1])
