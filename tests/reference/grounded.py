"""The `best` recipe's model in float64 NumPy, for one image and one unpadded question.

X is channels × regions, and E the text encoder's states as columns. `k` is the `pretrained`
collection. The constants are those of the docs.
"""

import numpy as np

from tests.reference.hiecoatt import A
from tests.reference.question import W, columns, lstm, phrase_level, softmax

LEVELS = ("word", "phrase", "question")
SHARES = np.array([0.4, 0.2, 0.2, 0.2])


def unit(x):
    return x / np.linalg.norm(x)


def rows(table, words):
    """A word beyond the table has zeros."""
    return columns(table[w] if w < len(table) else 0 * table[0] for w in words)


def correction(p, x, gain):
    return gain * p["kernel"].T @ x / np.sqrt(len(x))


def gates(p, x, start):
    return np.array(start) + 3 * p["bias"][0] + correction(p["Correction_0"], x, 1.7)


def pooled(k, X, s):
    """The pooling head with `s` added to each head's logits: its unit vector, and its mean map."""

    def heads(s):
        a = [softmax(key @ X + s) for key in k["keys"].T]
        j = [W_h.T @ X @ a_h for W_h, a_h in zip(k["values"], a, strict=True)]
        return np.concatenate(j), np.mean(a, axis=0)

    (j_0, _), (j, a) = heads(0), heads(s)
    v = k["out"].T @ j_0 + k["out_bias"]
    if "up" in k:
        h = k["up"].T @ ((v - v.mean()) / np.sqrt(v.var() + 1e-6)) + k["up_bias"]
        gelu = 0.5 * h * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
        v = v + k["down"].T @ gelu + k["down_bias"]
    return unit(v + k.get("slope", k["out"]).T @ (j - j_0)), a


def places(s):
    side = round(np.sqrt(len(s)))
    y, x = (np.array(np.divmod(np.arange(len(s)), side)) + 0.5) / side
    waves = [np.cos(np.pi * i * y) * np.cos(np.pi * j * x) for i in range(3) for j in range(3)]

    def around(down, right, blur):
        squares = (14 * (y[:, None] - y) - down) ** 2 + (14 * (x[:, None] - x) - right) ** 2
        return np.log(
            np.exp(-squares / (2 * blur**2)) @ softmax(1.5 * s) * 196 / (2 * np.pi * blur**2) + 0.1
        )

    offsets = [(0, 0, 1.2), (3, 0, 2), (-3, 0, 2), (0, 4, 2), (0, -4, 2)]
    return np.array(waves[1:] + [around(*each) for each in offsets])


def adapt(adapter, E):
    """The adapted states, and each word's weight."""
    centred = np.pad(E - 0.5 * E.mean(1, keepdims=True), ((0, 0), (1, 1)))
    scores = [adapter["gate"] @ centred[:, t : t + 3].T.ravel() for t in range(E.shape[1])]
    g = 1 / (1 + np.exp(-np.array(scores) - adapter["gate_bias"]))
    g = np.maximum(g / g.max(), 0.01)
    shift = (E @ g / g.sum() - adapter["centre"]) @ adapter["offset"]
    return E + shift[:, None], g


def attend(p, Q, g, guide=None):
    """`A`, with the word weights `g` as a prior."""
    a = A(p, Q, guide)[1] * g
    return Q @ a / a.sum(), a / a.sum()


def mentions(k, words, g):
    parts = [[w for w in answer if w] for answer in k["answer_words"]]
    presence = {w: g[np.equal(words, w)].max() for w in words if w > 1}
    occurs = [sum(presence.get(w, 0) for w in each) / max(len(each), 1) for each in parts]
    nearest = (k["answer_meanings"] @ rows(k["word_meanings"], words) * g).max(1).clip(0)
    return np.array([occurs, nearest, nearest**2])


def member(p, k, X, words, E, g):
    Q_w = p["word"]["kernel"].T @ rows(k["word_codes"], words) + rows(p["words"], words)
    sentence = np.zeros(0)
    if E is not None:
        E = (E - k["text_centre"][:, None]) / k["text_scale"]
        Q_w, sentence = Q_w + 0.2 * p["read"]["kernel"].T @ E, E @ g / g.sum()
    Q_w = Q_w * g
    Q_p = phrase_level(p["phrase"], Q_w) * g
    Q = dict(zip(LEVELS, (Q_w, Q_p, lstm(p["question"]["lstm0"], Q_p)), strict=True))
    sums = np.concatenate([Q[level] @ g for level in LEVELS]) / np.sqrt(g.sum())
    c = np.concatenate([sums, sentence])

    scores = []
    for level, beta in zip(LEVELS, gates(p["follow"], c, [1.5, 1, 0]), strict=True):
        s_hat, alpha = attend(p[f"{level}_summary"], Q[level], g)
        learned = correction(p[f"{level}_query"], s_hat, 0.09) / k["feature_scale"]
        scores.append((beta * rows(k["word_queries"], words) @ alpha + learned) @ X)
    scores += correction(p["places"], c, 1.7).reshape(3, -1) @ places(scores[0])
    v_hat, a_v = zip(*(pooled(k, X, s) for s in scores), strict=True)

    guides = [W(p["guide"], (v - k["centre"]) / k["spread"]) for v in v_hat]
    attended = [
        attend(p[f"{level}_words"], Q[level], g, guide)
        for level, guide in zip(LEVELS, guides, strict=True)
    ]
    q = np.concatenate([sums + np.concatenate([each[0] for each in attended]), sentence])

    views = columns([pooled(k, X, 0)[0], *v_hat])
    match = 50 * k["answer_embeddings"] @ views @ gates(p["shares"], q, SHARES)
    wanted = correction(p["from_question"], q, 5.2)
    v_bar = (views @ SHARES - k["centre"]) / k["spread"]
    wanted += correction(p["from_image"], v_bar, 3)
    if E is not None:
        both = p["from_both"]
        product = np.tanh(W(both["question"], 0.3 * q)) * np.tanh(W(both["image"], 0.3 * v_bar))
        wanted += correction(both["Correction_0"], product, 3)
    code = (k["answer_codes"] + p["answers"]) @ wanted / np.sqrt(len(wanted))
    mentioned = 3 * gates(p["mentions"], q, [0, 0, 0]) @ mentions(k, words, g)
    logits = match + code + mentioned + gates(p["counts"], q, [0.5]) * k["log_counts"]
    return logits, np.array(a_v), np.array([each[1] for each in attended])


def grounded(members, frozen, X, words, E):
    """The mean of `members`, stacked with the regressions if there are any."""
    k, m = frozen["pretrained"], frozen.get("kernel_ridge")
    E, g = (None, np.ones(len(words))) if E is None else adapt(frozen["text_adapter"], E)
    each = zip(*(member(p, k, X, words, E, g) for p in members), strict=True)
    logits, a_v, a_q = (np.mean(x, axis=0) for x in each)
    if m:
        q = m["questions"] @ unit(m["question_axes"].T @ (E @ g / g.sum() - m["question_centre"]))
        v = m["photos"] @ unit(m["photo_axes"].T @ (pooled(k, X, 0)[0] - m["photo_centre"]))
        r, b = np.zeros((2, len(logits)))
        for cos_q, photo, w in zip(q, m["photo_of_row"], m["weights"], strict=True):
            r[: len(w)] += np.exp(1.5 * (cos_q - 1)) * (np.exp(v[photo] - 1) + 0.1) * w
        for cos_q, w in zip(q, m["question_only_weights"], strict=False):
            b[: len(w)] += np.exp(1.5 * (cos_q - 1)) * w
        terms = [logits, r, np.log(r.clip(0) + 0.02), np.log(b.clip(0) + 0.02)]
        logits = m["stacking_weights"][int(v.max() > 0.98)] @ terms
    return logits, a_v, a_q
