"""Hierarchical co-attention in float64 NumPy, for one image and one unpadded question."""

import numpy as np

from tests.reference.question import W, columns, each, hierarchy, no_dropout, softmax


def weighted_sum(X, a):
    """x̂ = Σ aᵢ xᵢ, and a."""
    return sum(a[i] * X[:, i] for i in range(len(a))), a


def average(X):
    return weighted_sum(X, np.full(X.shape[1], 1 / X.shape[1]))


def attended(w_h, H, X, drop):
    """a = softmax(w_hᵀ H),  x̂ = Σ aᵢ xᵢ."""
    return weighted_sum(X, softmax(np.array([W(w_h, drop(h)) for h in H.T])))


def A(p, X, g=None, drop=no_dropout):
    """𝒜(X; g):  H = tanh(W_x X + (W_g g) 1ᵀ)."""
    guide = 0 if g is None else np.outer(W(p["w_g"], g), np.ones(X.shape[1]))
    return attended(p["w_hx"], np.tanh(W(p["w_x"], X) + guide), X, drop)


def alternating(p, V, Q, drop=no_dropout, uniform_image=False, uniform_words=False, rounds=1):
    """ŝ = 𝒜(Q; 0),  v̂ = 𝒜(V; ŝ),  q̂ = 𝒜(Q; v̂), then V guided by q̂ and Q again."""
    guide = None
    if not uniform_image:
        guide, _ = average(Q) if uniform_words else A(p["summary"], Q, None, drop)
    for n in range(rounds):
        v_hat, a_v = average(V) if uniform_image else A(p[f"image{n}"], V, guide, drop)
        q_hat, a_q = average(Q) if uniform_words else A(p[f"words{n}"], Q, v_hat, drop)
        guide = q_hat
    return (v_hat, a_v), (q_hat, a_q)


def affinity(w_b, V, Q):
    """C = tanh(Qᵀ W_b V). The parameters hold W_bᵀ, as a linear map of the question."""
    C = np.zeros((Q.shape[1], V.shape[1]))
    for t, n in np.ndindex(C.shape):
        C[t, n] = np.tanh(W(w_b, Q[:, t]) @ V[:, n])
    return C


def parallel(p, V, Q, drop=no_dropout, uniform_image=False, uniform_words=False):
    C = affinity(p["w_b"], V, Q)
    H_v = np.tanh(W(p["w_v"], V) + W(p["w_q"], Q) @ C)
    H_q = np.tanh(W(p["w_q"], Q) + W(p["w_v"], V) @ C.T)
    return (
        average(V) if uniform_image else attended(p["w_hv"], H_v, V, drop),
        average(Q) if uniform_words else attended(p["w_hq"], H_q, Q, drop),
    )


def answer_layers(p, x_w, x_p, x_s, drop=no_dropout):
    """The logits W_h hˢ. Each x is q̂ + v̂ at its level."""
    h_w = np.tanh(W(p["w_w"], drop(x_w)))
    h_p = np.tanh(W(p["w_p"], drop(np.concatenate([x_p, h_w]))))
    h_s = np.tanh(W(p["w_s"], drop(np.concatenate([x_s, h_p]))))
    return W(p["w_h"], drop(h_s))


# For each ablation: whether the image is averaged, and the levels whose words are.
ABLATIONS = {
    "none": (False, []),
    "image": (True, []),
    "words": (False, ["word", "phrase", "question"]),
    "word_level": (False, ["word"]),
    "phrase_level": (False, ["phrase"]),
    "question_level": (False, ["question"]),
}


def hiecoatt(p, image, question, drop=no_dropout, attention="alternating", uniform="none", **more):
    """The logits, and aᵛ and aᑫ at each level. `image` has one row for each region."""
    co_attend = {"alternating": alternating, "parallel": parallel}[attention]
    no_image, no_words = ABLATIONS[uniform]
    V = each(drop, np.tanh(W(p["image"], columns(image))))
    x, a_v, a_q = {}, {}, {}
    for level, Q in hierarchy(p["hierarchy"], question, drop).items():
        (v_hat, a_v[level]), (q_hat, a_q[level]) = co_attend(
            p.get(level), V, Q, drop, no_image, level in no_words, **more
        )
        x[level] = q_hat + v_hat
    return answer_layers(p["answer"], x["word"], x["phrase"], x["question"], drop), a_v, a_q
