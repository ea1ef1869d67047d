import dataclasses
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageColor

from coatt_jax.errors import UserError
from coatt_jax.report import heat
from coatt_jax.report.picture import ANSWER_COLOUR, SURE_INK, UNSURE_INK, draw_picture, save_picture
from tests.report import made_up

GREY = (128, 128, 128)


def find(picture, colour):
    return (np.abs(np.asarray(picture, int) - colour) < 4).all(-1)


def is_yellow(picture):
    red, green, blue = np.moveaxis(np.asarray(picture, int), -1, 0)
    return (red > 178) & (green > 160) & (blue < 110)


def longest_run(flags):
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return max(edges, key=lambda run: run[1] - run[0])


@pytest.mark.parametrize("size", [(900, 200), (200, 900), (30, 20)])
@pytest.mark.parametrize("save", [made_up.encoded, made_up.turned])
def test_a_hot_cell_lands_in_its_place(size, save):
    photo = save(Image.new("RGB", size, GREY))
    answer = dataclasses.replace(made_up.answer(levels=[]), evidence=made_up.hot_cell())
    picture = draw_picture(photo, answer)
    top, bottom = longest_run(find(picture, GREY).sum(1) > 50)
    # The first band that is not paper is the evidence.
    row = ~find(picture, (255, 255, 255))[(top + bottom) // 2]
    left, right = np.flatnonzero(np.diff(row))[:2] + 1
    assert (right - left) / (bottom - top) == pytest.approx(size[0] / size[1], rel=0.02)
    y, x = np.nonzero(is_yellow(picture)[top:bottom, left:right])
    assert (y.mean() + 0.5) / (bottom - top) == pytest.approx(1.5 / made_up.GRID, abs=0.015)
    assert (x.mean() + 0.5) / (right - left) == pytest.approx(5.5 / made_up.GRID, abs=0.015)


def test_a_nearly_flat_map_looks_flat():
    weights = 1 + 0.1 * made_up.hot_cell()
    drawn = heat.overlay(Image.new("RGB", (70, 70), GREY), weights / weights.sum())
    assert np.ptp(np.asarray(drawn), axis=(0, 1)).max() < 12
    assert heat.caption(weights / weights.sum()) == "peak 1.1× mean"


def test_each_model_gets_the_panels_it_has():
    photo = Image.new("RGB", (400, 300), GREY)
    full, one, none = (
        draw_picture(photo, made_up.answer(levels=levels, shade_words=len(levels) > 1))
        for levels in (made_up.LEVELS, ["question"], [])
    )
    assert [round(2 * each.width / none.width) for each in (full, one)] == [3, 2]
    assert full.height > one.height > none.height + photo.height * 0.9
    assert find(full, heat.WORD_COLOUR).any() and not find(one, heat.WORD_COLOUR).any()
    assert is_yellow(one).any() and not is_yellow(none).any()


@pytest.mark.parametrize("doubts", [[], ["unfamiliar photo", "low probability"]])
def test_a_doubted_answer_does_not_look_sure(doubts):
    answer = dataclasses.replace(made_up.answer(levels=[]), doubts=doubts)
    picture = draw_picture(Image.new("RGB", (40, 30), GREY), answer)
    sure, unsure = (find(picture, ImageColor.getrgb(ink)).any() for ink in (SURE_INK, UNSURE_INK))
    assert sure == find(picture, ANSWER_COLOUR).any() == (not doubts) != unsure


def test_a_peaks_place_is_put_in_words():
    places = [heat.place(made_up.hot_cell(*cell)) for cell in ((0, 6), (3, 3), (6, 1))]
    assert places == ["top right", "middle centre", "bottom left"]


@pytest.mark.parametrize("question", ["what is $x^2$ or <b> " * 60, "w" * 1000, "红" * 600])
def test_long_questions_wrap(question):
    short, long = (
        draw_picture(made_up.noise(0), made_up.answer(text, text[:90], levels=[]))
        for text in ("why?", question)
    )
    assert long.width == short.width and long.height > 2 * short.height


@pytest.mark.parametrize("letters", ["猫狗", "жя", "من"])
def test_other_scripts_are_not_drawn_as_boxes(letters):
    with warnings.catch_warnings(record=True) as missing:
        first, second = (
            draw_picture(made_up.noise(0), made_up.answer("a", each, [])) for each in letters
        )
    if missing:
        pytest.skip(f"no font on this system has {letters}")
    assert first != second


def test_threads_draw_the_same_pictures():
    def draw(seed):
        return draw_picture(made_up.noise(seed), made_up.answer(f"is {seed} 红 or $5?"))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(draw, range(8))) == list(map(draw, range(8)))


def test_the_name_chooses_the_format(tmp_path):
    for name, kind in {"new/a.png": "PNG", "b.JPG": "JPEG"}.items():
        save_picture(made_up.noise(0), made_up.answer(), tmp_path / name)
        with Image.open(tmp_path / name) as saved:
            assert saved.format == kind
    for name, cause in {"a.txt": "must end in", "b.JPG/c.png": "cannot be written"}.items():
        with pytest.raises(UserError, match=cause):
            save_picture(made_up.noise(0), made_up.answer(), tmp_path / name)
