"""Visual question answering in JAX and Flax."""
