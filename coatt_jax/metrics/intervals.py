"""95% intervals that count photos, since one photo's questions tend to fail together.

`photos` numbers each question's photo.
"""

import numpy as np

Z = 1.96
RESAMPLES = 1000


def of_share(credit: np.ndarray, photos: np.ndarray) -> np.ndarray:
    """Agresti and Coull's interval, for as many independent questions as these are worth."""
    sums, counts = _by_photo(credit, photos)
    # One imagined photo all right and one all wrong: a perfect score has no spread of its own.
    typical = counts @ counts / counts.sum()
    sums, counts = np.append(sums, [typical, 0]), np.append(counts, [typical, typical])
    mean = sums.sum() / counts.sum()
    variance = np.var(sums - mean * counts, ddof=1) * len(counts) / counts.sum() ** 2
    worth = min(mean * (1 - mean) / variance, len(credit))

    trials = worth + Z**2
    centre = (credit.mean() * worth + Z**2 / 2) / trials
    margin = Z * np.sqrt(centre * (1 - centre) / trials)
    return np.clip([centre - margin, centre + margin], 0, 1)


def of_lead(leads: np.ndarray, photos: np.ndarray) -> np.ndarray:
    """A bootstrap interval for the mean of differences in credit."""
    sums, counts = _by_photo(leads, photos)
    # One imagined win and one loss keep a handful of photos from proving anything.
    sums, counts = np.append([-1, 1], sums), np.append([1, 1], counts)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(RESAMPLES))
    return np.quantile([sums[draw].sum() / counts[draw].sum() for draw in draws], [0.025, 0.975])


def _by_photo(values: np.ndarray, photos: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each photo's sum of `values`, and its number of questions."""
    _, place, counts = np.unique(photos, return_inverse=True, return_counts=True)
    return np.bincount(place, values), counts
