import numpy as np
import pytest

from coatt_jax.metrics.intervals import of_share


def test_a_perfect_score_is_as_uncertain_as_its_photos_are_few():
    def low(questions, photos):
        ends = of_share(np.ones(questions), np.arange(questions) % photos)
        assert ends[1] == 1
        assert of_share(np.zeros(questions), np.arange(questions) % photos) == pytest.approx(
            1 - ends[::-1]
        )
        return ends[0]

    assert low(20, 20) == pytest.approx(0.8102, abs=1e-4)  # Agresti and Coull's, for 20 of 20.
    assert low(1, 1) < low(400, 2) < 0.5 < low(400, 20) < low(400, 400) < 0.995


@pytest.mark.parametrize("photos", [10, 100])
@pytest.mark.parametrize("truth", [0.5, 0.95])
@pytest.mark.parametrize("likeness", [0.01, 0.9])
def test_it_holds_the_true_score(photos, truth, likeness):
    """`likeness` is the correlation between one photo's questions."""
    rng, weight, held = np.random.default_rng(0), 1 / likeness - 1, []
    for _ in range(500):
        of_photo = np.repeat(np.arange(photos), rng.geometric(1 / 8, photos))
        chances = rng.beta(truth * weight, (1 - truth) * weight, photos)[of_photo]
        low, high = of_share(rng.binomial(1, chances), of_photo)
        held.append(low <= truth <= high)
    assert np.mean(held) >= 0.92
