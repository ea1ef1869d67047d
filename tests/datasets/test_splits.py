import pytest
from hypothesis import given
from hypothesis import strategies as st

from coatt_jax.datasets import Example
from coatt_jax.datasets.splits import hold_out
from coatt_jax.errors import UserError


def examples(images, pattern="photos/{}.jpg"):
    return [Example(i, pattern.format(image), "?") for i, image in enumerate(images)]


@given(st.lists(st.integers(0, 30)), st.floats(0.001, 0.9), st.none() | st.integers(1, 20))
def test_every_example_lands_on_one_side_with_its_image(images, fraction, cap):
    rows = examples([*images, 0, 1])
    kept, held = hold_out(rows, fraction, cap=cap)
    assert kept and held and sorted(kept + held) == rows
    assert not {e.image for e in kept} & {e.image for e in held}
    assert cap is None or len(held) <= cap or len({e.image for e in held}) == 1


@pytest.mark.parametrize("pattern", ["{}.jpg", "{}/photo.jpg"])
def test_moving_or_reordering_the_data_keeps_the_split(pattern):
    here = hold_out(examples(range(200), f"a/{pattern}"), 0.1)[1]
    there = hold_out(examples(range(200), f"b/c/{pattern}")[::-1], 0.1)[1]
    assert len(here) == 20 and {e.id for e in here} == {e.id for e in there}


def test_the_salt_changes_the_split_and_the_cap_is_filled():
    rows = examples(range(200))
    assert hold_out(rows, 0.1) != hold_out(rows, 0.1, salt="test")
    assert len(hold_out(rows, 0.5, cap=7)[1]) == 7


def test_one_image_cannot_be_split():
    with pytest.raises(UserError, match="at least 2 different images"):
        hold_out(examples([1, 1]), 0.1)
