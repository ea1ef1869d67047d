"""Samples of more than 8 bits, as 0 to 255."""

import numpy as np

USUAL_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
# Past the top of one depth, white rises smoothly to the top of the next within this factor.
RAMP = 1.25
# This share of the samples, and at least a few, may be hot or dead pixels.
STRAY_SHARE, STRAY_SAMPLES = 0.0005, 4


def to_bytes(values: np.ndarray, white: float = 0) -> np.ndarray:
    """Scales to a `white` that the file declares, or else to one that no single pixel can move.

    That is the top of the smallest usual depth that holds the samples: a 12-bit scan saved in
    16 bits would otherwise be nearly black. Small floats are fractions of 1. Samples that go below
    zero, as in CT scans, are stretched from the lowest to the highest.
    """
    samples = np.nan_to_num(values.astype(np.float32), nan=0, posinf=0, neginf=0)
    if white:
        return stretch(samples, 0, white)
    flat = samples.ravel()
    stray = min(max(STRAY_SAMPLES, int(STRAY_SHARE * flat.size)), flat.size // 16)
    low, high = np.partition(flat, (stray, -1 - stray))[[stray, -1 - stray]].astype(float)
    if low == high == 0:  # Those few are all that there is to see.
        low, high = float(flat.min()), float(flat.max())
    reach = 0.01 * (high - low)
    near = flat[(low - reach <= flat) & (flat <= high + reach)]
    if low < 0 or high > USUAL_WHITES[-1]:
        return stretch(samples, min(near.min(), 0), near.max())
    if values.dtype.kind in "bf" and high < 16:
        return stretch(samples, 0, max(near.max(), 1))
    knots = np.outer(USUAL_WHITES[:-1], (1, RAMP)).ravel()
    return stretch(samples, 0, np.interp(high, knots, np.repeat(USUAL_WHITES, 2)[1:-1]))


def stretch(samples: np.ndarray, black: float, white: float) -> np.ndarray:
    return np.rint(np.clip((samples - black) / (white - black or 1), 0, 1) * 255).astype(np.uint8)
