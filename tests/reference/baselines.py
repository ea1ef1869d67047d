"""The models without attention in float64 NumPy, for one image and one unpadded question."""

import numpy as np

from tests.reference.abc_cnn import standardized
from tests.reference.question import W, each, no_dropout, question_level, word_level


def _question_vector(p, question, drop):
    states = question_level(p["question"], each(drop, word_level(p["word"], question)), drop)
    return np.tanh(W(p["w_q"], drop(states[:, -1])))


def question_only(p, image, question, drop=no_dropout):
    return W(p["answer"], drop(_question_vector(p, question, drop))), {}, {}


def lstm_qi(p, image, question, drop=no_dropout):
    """An LSTM's last state times a pooled image vector."""
    v = np.tanh(W(p["w_v"], drop(standardized(image.mean(axis=0)))))
    return W(p["answer"], drop(_question_vector(p, question, drop) * v)), {}, {}
