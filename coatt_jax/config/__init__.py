"""Defaults, variants and the checks on a config."""

from coatt_jax.config.checks import flatten, pick
from coatt_jax.config.defaults import defaults
from coatt_jax.config.files import load_config, run_name
from coatt_jax.config.variants import configure

__all__ = ["configure", "defaults", "flatten", "load_config", "pick", "run_name"]
