"""L2-regularised logistic regression."""

import numpy as np
import scipy.optimize
import scipy.special


def fit_logistic_regression(
    inputs: np.ndarray, targets: np.ndarray, prior: np.ndarray, penalty: float
) -> np.ndarray:
    """Minimises the summed cross-entropy plus `penalty` / 2 × |weights − `prior`|²."""

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, shift = (inputs @ weights.astype(inputs.dtype)).astype(float), weights - prior
        loss = (np.logaddexp(0, logits) - targets * logits).sum() + penalty / 2 * shift @ shift
        errors = (scipy.special.expit(logits) - targets).astype(inputs.dtype)
        return loss, errors @ inputs + penalty * shift

    options = {"maxiter": 100}
    result = scipy.optimize.minimize(
        compute_loss, prior, jac=True, method="L-BFGS-B", options=options
    )
    return result.x.astype(np.float32)
