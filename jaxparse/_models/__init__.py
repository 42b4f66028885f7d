"""Flax modules that turn token ids into part scores. No strings, no search and no I/O."""
