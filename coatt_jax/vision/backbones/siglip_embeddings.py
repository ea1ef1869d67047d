from coatt_jax.encoders.siglip_text import embed_texts, head_weights
