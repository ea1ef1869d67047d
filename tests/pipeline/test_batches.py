import dataclasses
from operator import itemgetter

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coatt_jax.pipeline.batches import Dealer, training_dealer
from coatt_jax.pipeline.packing import first_slots, packing_maps
from coatt_jax.pipeline.sampling import EvaluationPlan, TrainingPlan
from tests.corpora import random_corpus


@pytest.fixture(scope="module")
def split():
    return random_corpus(questions=1000, images=200)[0].splits["train"]


@given(st.lists(st.integers(0, 12), min_size=1, max_size=40))
def test_packing_gives_each_word_its_own_slot_and_keeps_questions_whole(lengths):
    lengths = np.array(lengths)
    first, rows = first_slots(lengths, 12)
    word_of_slot, slot_of_word = packing_maps(lengths, first, rows, 12)
    words = np.flatnonzero(slot_of_word >= 0)
    assert len(words) == lengths.sum() == (word_of_slot >= 0).sum()
    np.testing.assert_array_equal(word_of_slot.ravel()[slot_of_word.ravel()[words]], words)
    assert (first % 12 + lengths <= 12).all()
    assert rows <= lengths.sum() / 6 + 1


def pack_by_best_fit(lengths, words):
    """One question at a time, longest first. Of equally full rows, the last used is chosen."""
    rows, first = [], np.zeros(len(lengths), int)  # [free slots, index], the last used first.
    for question in sorted(np.flatnonzero(lengths), key=lambda i: -lengths[i]):
        fitting = [row for row in rows if row[0] >= lengths[question]]
        free, index = min(fitting, key=itemgetter(0), default=(words, len(rows)))
        first[question] = (index + 1) * words - free
        rows = [(free - lengths[question], index), *(row for row in rows if row[1] != index)]
    return first.tolist(), len(rows)


@given(st.integers(0, 1000), st.integers(1, 40))
def test_batches_are_packed_together_as_each_is_alone(seed, question_count):
    rng = np.random.default_rng(seed)
    words = rng.integers(1, 15, 5)
    lengths = rng.integers(0, words[:, None] + 1, (5, question_count))
    first, row_counts = first_slots(lengths, words)
    expected = list(map(pack_by_best_fit, lengths, words))
    assert list(zip(first.tolist(), row_counts, strict=True)) == expected


@pytest.mark.parametrize("share", [True, False])
def test_each_epoch_has_every_question_once_in_a_new_order(split, share):
    plan = TrainingPlan(split, 300, 0, share)
    first, second = (np.concatenate([plan.rows(4 * e + i) for i in range(4)]) for e in (0, 1))
    assert sorted(first) == sorted(second) == list(range(1000))
    assert (first != second).any()
    np.testing.assert_array_equal(plan.tokens(6), TrainingPlan(split, 300, 0, share).tokens(6))
    assert (plan.rows(0) != TrainingPlan(split, 300, 1, share).rows(0)).any()
    assert (len(set(split.images[plan.rows(0)])) < 70) == share


def test_one_images_many_questions_do_not_fill_a_batch():
    split = random_corpus(questions=1000, images=10)[0].splits["train"]
    assert len(set(split.images[TrainingPlan(split, 100, 0, True).rows(0)])) >= 4


def test_rare_words_are_sometimes_hidden_to_train_the_unknown_word(split):
    plan = TrainingPlan(split, 1000, 0, True)
    true, shown = split.tokens[plan.rows(0)], plan.tokens(0)
    once = np.bincount(true.ravel())[true] == 1
    assert (shown[once] == 1).mean() == pytest.approx(0.2, abs=0.1)
    assert set(shown[shown != true]) == {1}
    np.testing.assert_array_equal(shown == 0, true == 0)


def test_evaluation_batches_are_alike_and_stay_so_with_shuffled_images(split):
    def sizes(split):
        batches = [EvaluationPlan(split, 250).rows(step) for step in range(4)]
        assert sorted(np.concatenate(batches)) == list(range(1000))
        return [(len(set(split.images[rows])), (split.tokens[rows] > 0).sum()) for rows in batches]

    assert (np.ptp(sizes(split), axis=0) < 0.1 * np.mean(sizes(split), axis=0)).all()
    assert sizes(split.with_shuffled_images(0)) == sizes(split)


@pytest.mark.parametrize(("devices", "pieces"), [(1, 1), (3, 1), (8, 1), (400, 1), (2, 3)])
def test_dealing_neither_drops_nor_repeats_a_question(split, devices, pieces):
    plan = EvaluationPlan(split, 300)
    dealer, rows = Dealer(plan, devices, 4, piece_size=50 if pieces > 1 else 0), plan.rows(3)
    shares = dealer.deal(3, range(devices))
    if pieces > 1:
        shares = [jax.tree.map(itemgetter(i), share) for share in shares for i in range(pieces)]
    tokens = np.concatenate([share.tokens for share in shares])
    images = np.concatenate([share.images[share.image_index] for share in shares])
    np.testing.assert_array_equal(tokens[: len(rows)], split.tokens[rows])
    np.testing.assert_array_equal(images[: len(rows)], split.images[rows])
    assert not tokens[len(rows) :].any()
    assert sum(share.weights.sum() for share in shares) == len(rows)


@pytest.mark.parametrize("share_images", [True, False])
@pytest.mark.parametrize("devices", [3, 32, 400])
def test_balancing_keeps_each_question_once_with_its_image_and_answer(split, devices, share_images):
    plan = TrainingPlan(split, 300, 0, share_images)
    rows, dealt = plan.rows(1), []
    for share in Dealer(plan, devices, 1, balanced=True).deal(1, range(devices)):
        images = share.images[share.image_index] if share_images else share.images
        whole = np.column_stack([images, share.labels, share.tokens])
        dealt += whole[share.weights.any(1)].tolist()
    expected = np.column_stack([split.images[rows], split.labels[rows], plan.tokens(1)])
    assert sorted(dealt) == sorted(expected.tolist())


def test_many_devices_add_few_images_of_padding():
    plan = TrainingPlan(random_corpus(3000, 2500)[0].splits["train"], 300, 0, True)
    one, many = (
        n * len(Dealer(plan, n, 10, balanced=True).deal(0, [0])[0].images) for n in (1, 32)
    )
    assert many < one + 32


def test_a_long_run_has_few_shapes(split):
    dealer = Dealer(TrainingPlan(split, 100, 0, True), 2, steps=10)
    shapes = {str(jax.tree.map(np.shape, dealer.deal(step, [0]))) for step in range(300)}
    assert len(shapes) == 2


def test_only_a_batch_with_a_long_question_is_padded_to_it():
    split = random_corpus()[0].splits["train"]
    tokens = np.pad(split.tokens, ((0, 0), (0, 400)))
    tokens[7, :100] = 2
    plan = TrainingPlan(dataclasses.replace(split, tokens=tokens), 100, 0, True)
    batches = [Dealer(plan, 1, 3).deal(step, [0])[0] for step in range(3)]
    assert sorted(batch.tokens.shape[1] for batch in batches) == [9, 9, 128]
    assert sum(np.count_nonzero(batch.tokens) for batch in batches) == np.count_nonzero(tokens)


@pytest.mark.parametrize(("devices", "piece_size"), [(1, 0), (3, 0), (2, 20)])
def test_steps_dealt_together_equal_those_dealt_alone(split, devices, piece_size):
    tokens = np.pad(split.tokens, ((0, 0), (0, 100)))
    tokens[7, :100] = 2  # Its batch has another shape.
    plan = TrainingPlan(dataclasses.replace(split, tokens=tokens), 100, 0, True)
    together, alone = (Dealer(plan, devices, 16, piece_size, balanced=True) for _ in range(2))
    runs = list(together.deal_steps(range(5, 40), range(devices)))
    assert [step for steps, _ in runs for step in steps] == list(range(5, 40))
    assert 1 < len(runs) < 20
    for steps, shares in runs:
        for index, step in enumerate(steps):
            actual = jax.tree.map(itemgetter(index), shares)
            jax.tree.map(np.testing.assert_array_equal, actual, alone.deal(step, range(devices)))


@pytest.mark.parametrize("share_images", [True, False])
@pytest.mark.parametrize("devices", [1, 8])
def test_a_gpu_gets_rows_in_multiples_of_eight(split, devices, share_images):
    plan = TrainingPlan(split, 300, 0, share_images)
    shares = training_dealer(plan, devices, "gpu").deal(0, range(devices))
    assert {len(array) % 8 for array in jax.tree.leaves(shares)} == {0}
    assert sum(share.weights.sum() for share in shares) == len(plan.rows(0))
    assert (len(shares[0].images) == len(shares[0].tokens)) != share_images
