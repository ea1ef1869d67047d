"""ABC-CNN in float64 NumPy, for one image and one unpadded question."""

import math

import numpy as np

from tests.reference.question import W, each, lstm, no_dropout, sigmoid, softmax, word_level


def standardized(x):
    return (x - x.mean()) / np.sqrt(x.var() + 1e-5)


def convolution(p, image, s, size):
    """k ∗ I with k = sigmoid(W_sk s + b_k). I is rows × columns × channels, and zero outside."""
    rows, columns, channels = image.shape
    k = sigmoid(W(p["w_sk"], s)).reshape(size, size, channels)
    result = np.zeros((rows, columns))
    for y in range(rows):
        for x in range(columns):
            for i in range(size):
                for j in range(size):
                    v, u = y + i - size // 2, x + j - size // 2
                    if 0 <= v < rows and 0 <= u < columns:
                        for c in range(channels):
                            result[y, x] += k[i, j, c] * image[v, u, c]
    return result


def cells(side, grid):
    """The positions in each cell of a coarser grid, row by row."""
    found = {}
    for y, x in np.ndindex(side, side):
        found.setdefault((y * grid // side, x * grid // side), []).append((y, x))
    return [found[cell] for cell in sorted(found)]


def abc_cnn(p, image, question, drop=no_dropout, kernel_size=1, pooled_grid=1):
    """The logits, the map m, and no word attention. `image` has one row for each region."""
    s = lstm(p["question"]["lstm0"], each(drop, word_level(p["word"], question))).mean(axis=1)
    side, channels = math.isqrt(len(image)), image.shape[1]
    image = np.array([standardized(region) for region in image]).reshape(side, side, channels)

    scores = convolution(p["convolution"], image, s, kernel_size) / math.sqrt(channels)
    m = softmax(scores.ravel()).reshape(side, side)

    # I is averaged over a cell. I_r, the 1 × 1 convolution of I ⊙ m, is summed, with one bias.
    pooled, reduced = [], []
    for cell in cells(side, pooled_grid):
        pooled.append(sum(image[at] for at in cell) / len(cell))
        I_r = [p["reduce"]["kernel"].T @ drop(image[at] * m[at]) for at in cell]
        reduced.append(sum(I_r) + p["reduce"]["bias"])

    # One matrix holds W_ih, W_rh and W_sh side by side.
    fused = W(p["fusion"], drop(np.concatenate([*pooled, *reduced, s])))
    h = 1.7159 * np.tanh(2 * fused / 3)
    return W(p["answer"], drop(h)), {"question": m.ravel()}, {}
