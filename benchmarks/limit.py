"""The rate that co-attention would reach if it did nothing but its matrix products."""

from benchmarks.timing import seconds

WIDTH, REGIONS = 512, 196


def gigaflops(attention: str, channels: int, words: float, images: float, train: bool) -> float:
    """For that many words and images, with no padding."""
    d, n = WIDTH, REGIONS
    projection = images * n * channels * d
    rest = images * 3 * n * d * d + words * (6 + 16 + 6) * d * d
    rest += (attention == "parallel") * 9 * words * n * d
    return 2 * (2 * projection + 3 * rest if train else projection + rest) / 1e9


def share_of_limit(gigaflops_per_s: float, precision: str = "auto") -> dict[str, float]:
    """Against the speed of one large product in the same type, measured now."""
    import jax
    import jax.numpy as jnp

    from coatt_jax.devices.precision import choose_precision

    x, w = (jnp.ones((rows, WIDTH), choose_precision(precision)) for rows in (300 * REGIONS, WIDTH))
    product = jax.jit(jnp.matmul)
    limit = 2 * x.size * WIDTH / 1e9 / seconds(lambda: product(x, w), 5, 3)
    return {"gflop_per_s_limit": limit, "share_of_limit": gigaflops_per_s / limit}
