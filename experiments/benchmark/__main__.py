import os
import sys

import jax

from experiments.benchmark._command import main

if __name__ == "__main__":
    # Compile times are meant to be cold, also for a user who has set up a persistent cache.
    jax.config.update("jax_enable_compilation_cache", False)
    # PyTorch's peers run on the same GPU, three quarters of which JAX would take at its start.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    sys.exit(main())
