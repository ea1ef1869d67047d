"""Your own Flax module and optax optimizer, with coatt_jax's data, resuming and scores.

python examples/own_module.py runs/own
"""

import sys

import flax.linen as nn
import jax
import optax

import coatt_jax


class FindAndRead(nn.Module):
    """Attends once to the regions, and answers from what it finds there."""

    words: int
    answers: int
    width: int = 64

    @nn.compact
    def __call__(self, features: jax.Array, tokens: jax.Array, train: bool = False) -> jax.Array:
        """Takes [batch, regions, channels] and [batch, words], padded with 0. Returns logits."""
        words = nn.Embed(self.words, self.width)(tokens) * (tokens > 0)[..., None]
        question = nn.Dense(self.width)(words.sum(1))[:, None]
        regions = nn.LayerNorm()(nn.relu(nn.Dense(self.width)(features)))
        joint = nn.relu(nn.Dense(self.width)(regions) + question)
        found = (nn.softmax(nn.Dense(1)(joint), axis=1) * joint).sum(1)
        return nn.Dense(self.answers)(nn.Dropout(0.1, deterministic=not train)(found))


if __name__ == "__main__":
    run = coatt_jax.train(
        config="quickstart",  # Or a table of your own, as the first argument.
        workdir=sys.argv[1],
        settings={"train.epochs": 6},
        module=FindAndRead,
        optimizer=optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(3e-3)),
    )
    print(f"Accuracy: {run.results['test']['accuracy']}")

    model = coatt_jax.load(run.workdir, module=FindAndRead)  # Later, or on another machine.
    print(model.saved.answers.answers)
