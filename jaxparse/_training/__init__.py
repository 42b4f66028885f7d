"""The one training loop, for every recipe."""
