from coatt_jax.features.extract import extract
