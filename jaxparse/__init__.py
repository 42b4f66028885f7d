"""Dependency parsing in JAX."""
