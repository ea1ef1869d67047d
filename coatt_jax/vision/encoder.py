from coatt_jax.encoders.encoder import Encoder, resolve
