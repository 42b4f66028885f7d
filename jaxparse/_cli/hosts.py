"""Joining the other hosts of a training run."""

import re
import sys

from jaxparse._errors import JaxparseError


def has_joined_hosts() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


def join_hosts(coordinator: str | None, process: str | None) -> bool:
    """Start `jax.distributed` if asked to. Returns whether this is the first host."""
    if coordinator is None and process is None:
        return True
    import jax

    # That service would swallow SIGTERM, which training handles itself.
    jax.config.update("jax_enable_preemption_service", False)
    if coordinator == "auto" and process is None:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise JaxparseError(f"--coordinator auto found no cluster: {error}") from None
        return jax.process_index() == 0

    numbers = re.fullmatch(r"([0-9]+)/([0-9]+)", process or "")
    if not (numbers and int(numbers[1]) < int(numbers[2])):
        raise JaxparseError("--coordinator HOST:PORT needs --process I/N, with I from 0 to N - 1")
    if not re.fullmatch(r".+:[0-9]{1,5}", coordinator or ""):
        raise JaxparseError("--process needs --coordinator HOST:PORT, the address of process 0")
    is_loopback = str(coordinator).startswith(("127.", "localhost:", "[::1]:"))
    jax.distributed.initialize(
        coordinator,
        num_processes=int(numbers[2]),
        process_id=int(numbers[1]),
        cluster_detection_method="deactivate",
        # By default it listens on every interface, which a run on one machine has no need of.
        coordinator_bind_address=coordinator if is_loopback else None,
    )
    return int(numbers[1]) == 0
