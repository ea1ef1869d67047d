"""The question hierarchy in float64 NumPy, for one unpadded question.

As in the papers, vectors are columns: Q is d × T and V is d × N. `p` is a module's parameters,
and `drop` is applied to a vector wherever training has dropout.
"""

import numpy as np


def no_dropout(x):
    return x


def columns(vectors):
    return np.stack(list(vectors), axis=1)


def each(function, X):
    return columns(function(x) for x in X.T)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    e = np.exp(x - x.max())
    return e / e.sum()


def W(p, x):
    """W x + b, for a vector or for each column of a matrix."""
    if x.ndim == 2:
        return columns(W(p, column) for column in x.T)
    return np.asarray(p["kernel"], np.float64).T @ x + p["bias"]


def word_level(p, question):
    return columns(np.tanh(np.asarray(p["embedding"][word], np.float64)) for word in question)


def phrase_level(p, Q_w):
    """qᵖₜ = max over s of tanh(W_cˢ qʷ[t : t+s−1])."""
    d, T = Q_w.shape
    Q_p = np.full((d, T), -np.inf)
    for t in range(T):
        for s in (1, 2, 3):
            window = [Q_w[:, u] if u < T else np.zeros(d) for u in range(t, t + s)]
            Q_p[:, t] = np.maximum(Q_p[:, t], np.tanh(W(p[f"w_c{s}"], np.concatenate(window))))
    return Q_p


def lstm(p, X):
    h = c = np.zeros(len(p["recurrent"]))
    states = []
    for x in X.T:
        i, f, g, o = np.split(W(p["input"], x) + p["recurrent"].T @ h, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        states.append(h)
    return columns(states)


def question_level(p, Q_p, drop=no_dropout):
    return lstm(p["lstm1"], each(drop, lstm(p["lstm0"], Q_p)))


def hierarchy(p, question, drop=no_dropout):
    Q_w = each(drop, word_level(p["word"], question))
    Q_p = each(drop, phrase_level(p["phrase"], Q_w))
    Q_s = each(drop, question_level(p["question"], Q_p, drop))
    return {"word": Q_w, "phrase": Q_p, "question": Q_s}
