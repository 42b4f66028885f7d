import contextlib
import io
from types import SimpleNamespace

import jax
import jaxtyping
import pytest

# Every call in these checks its annotations, with the arrays' shapes. The rest of the package is
# left out, because it has its own messages for wrong arguments, which the tests expect.
CHECKED = ("nn", "features", "_heads", "_transitions", "_stages", "_training.step", "_analysis")
jaxtyping.install_import_hook([f"jaxparse.{name}" for name in CHECKED], "beartype.beartype")

import jaxparse  # noqa: E402
from jaxparse import _cli  # noqa: E402
from tests.support import sample, tiny  # noqa: E402

jax.config.update("jax_numpy_rank_promotion", "raise")
# The tolerances assume float32 products, which accelerators do not default to.
jax.config.update("jax_default_matmul_precision", "highest")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Tiny models run for much less time than it takes to optimise their machine code."""
    is_heavy = "decoders" in item.path.parts or "longest" in item.name or "real" in item.name
    jax.config.update("jax_disable_most_optimizations", not is_heavy)


@pytest.fixture(autouse=True)
def _private_cache(monkeypatch, tmp_path_factory):
    """Keep tests away from the user's downloads and compiled programs."""
    monkeypatch.setenv("JAXPARSE_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """The command line, in an empty folder. Strings are split at spaces, and paths are not."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jaxparse, "enable_compilation_cache", lambda: None)

    def run(*arguments):
        words = [w for a in arguments for w in (a.split() if isinstance(a, str) else [str(a)])]
        status = _cli.run(words)
        return SimpleNamespace(status=status, **capsys.readouterr()._asdict())

    return run


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """One small neural parser, trained once, with what its training reported."""
    folder, log = tmp_path_factory.mktemp("model"), io.StringIO()
    settings = ["training.epochs=14", "training.learning_rate=0.02", "training.max_length=16"]
    events, compilations_so_far = [], []

    def listen(event, duration, **_):
        events.append(event)

    def count(_):
        compilations_so_far.append(events.count("/jax/core/compile/backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    with contextlib.redirect_stderr(log):
        recipe, train = tiny("lstm1-fo", *settings), sample("train", longest=24)
        result = jaxparse.train(recipe, train, sample("dev"), out=folder, on_epoch=count)
    jax.monitoring.unregister_event_duration_listener(listen)
    return SimpleNamespace(
        **vars(result), folder=folder, log=log.getvalue(), compilations_so_far=compilations_so_far
    )
