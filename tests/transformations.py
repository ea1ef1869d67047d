"""Holds a module to the same results under `init`, `jit`, `grad`, `jvp`, `vmap` and `pmap`."""

import jax
import jax.numpy as jnp
import numpy as np

from tests.models.harness import jit


def random_weights(module, *inputs):
    rng = np.random.default_rng(0)

    def draw(leaf):
        scale = (
            np.prod(leaf.shape[-2 if leaf.ndim < 4 else 0 : -1]) ** -0.5 if leaf.ndim > 1 else 0.3
        )
        return rng.normal(0, scale, leaf.shape).astype(leaf.dtype)

    return jax.tree.map(draw, jax.eval_shape(lambda: module.init(jax.random.key(0), *inputs)))


def check_transformations(module, x, arguments=lambda x: (x,)):
    """`arguments(x)` are the module's. The derivatives are with respect to `x` and the weights."""
    x = jnp.asarray(x)
    variables = random_weights(module, *arguments(x))
    point = {"x": x, "params": variables.get("params", {})}
    direction = jax.tree.map(
        lambda y: np.float32(np.cos(np.arange(y.size))).reshape(y.shape) / 8, point
    )

    def scalar(point):
        output = module.apply(variables | {"params": point["params"]}, *arguments(point["x"]))
        return sum(jnp.sin(y).mean() for y in jax.tree.leaves(output))

    def derivatives(point):
        value, slope = jax.jvp(scalar, [point], [direction])
        parts = jax.tree.map(jnp.vdot, jax.grad(scalar)(point), direction)
        return value, slope, sum(jax.tree.leaves(parts))

    mapped = jax.pmap(jax.vmap(lambda x: scalar(point | {"x": x})))(jnp.stack([x, x])[None])
    value, forward, backward = jit(derivatives)(point)
    np.testing.assert_allclose(mapped, np.full((1, 2), value), rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(forward, backward, rtol=2e-3, atol=1e-6)
    assert abs(forward) > 1e-6
