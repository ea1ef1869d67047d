"""On a backbone whose channels are the things themselves."""

import numpy as np
import pytest

from coatt_jax.inference.evidence import Pointer
from coatt_jax.models.grounded.pretrained import init_pretrained_variables

CAT, BALL, WALL, RED = np.eye(4, dtype="f4")
ANSWERS, WORDS = np.array([CAT, BALL, RED]), np.array([0 * CAT, 0 * CAT, CAT, BALL])


def peak(shares, ids, emphasis, pixels=None):
    photo = np.tile(WALL, (10, 10, 1))
    photo[1:4, 1:4], photo[6:9, 5:8] = CAT + RED, BALL + RED
    photo[0, 9] = 50 * CAT  # A lone region that holds facts about the whole photo.
    known = init_pretrained_variables(4, 3, 4) | {
        "answer_embeddings": ANSWERS,
        "word_embeddings": WORDS,
    }
    pointer = Pointer.of({"pretrained": known}, "float32")
    regions = pointer.regions(photo.reshape(100, 4), pixels)
    found = pointer.point(regions, ANSWERS, np.array(shares), ids, np.array(emphasis))
    assert found.sum() == pytest.approx(1) and found.min() >= 0
    return np.unravel_index(found.argmax(), found.shape) if np.ptp(found) else None


def test_it_points_at_the_answer_or_at_what_the_question_names():
    assert peak([0.98, 0.01, 0.01], [1], [1.0]) == (2, 2)
    assert peak([0.01, 0.98, 0.01], [1, 99], [1.0, 1.0]) == (7, 6)
    assert peak([0.01, 0.01, 0.98], [2, 3], [0.5, 0.0]) == (2, 2)
    assert peak([0.01, 0.01, 0.98], [2, 3], [0.0, 0.5]) == (7, 6)


def test_with_nothing_to_go_on_it_is_flat():
    assert peak([1.0, 0.0, 0.0], [1], [1.0]) is None


def test_of_two_like_places_it_takes_the_one_that_is_not_blank():
    for y, x in (2, 2), (7, 6):
        pixels = np.zeros((80, 80, 3), np.uint8)
        pixels[8 * y - 8 : 8 * y + 16 : 2, 8 * x - 8 : 8 * x + 16] = 200
        assert peak([0.01, 0.01, 0.98], [1], [1.0], pixels) == (y, x)
