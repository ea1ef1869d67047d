from coatt_jax.photos.decoding import load_image
