import jax
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(autouse=True)
def _private_cache(monkeypatch, tmp_path_factory):
    """Keep tests away from the user's downloads and compiled programs."""
    monkeypatch.setenv("JAXPARSE_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
