"""Beam search for the stack-pointer network, as one scan. A beam of 1 is greedy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxparse._models import recurrence
from jaxparse._models.interface import at
from jaxparse._models.noise import Noise
from jaxparse._models.pointer import Focus, Pointer
from jaxparse._systems.transitions import IN, OUT, PAD, Configuration

# No legal action costs more, so it beats an illegal one whatever the weights are.
WORST = -1e4


class Beam(NamedTuple):
    """Hypotheses, best first. Every array starts with the axes [batch, beam]."""

    configurations: Configuration
    memory: tuple[Float[Array, "batch beam size"], Float[Array, "batch beam size"]]
    scores: Float[Array, "batch beam"]


def search(
    pointer: Pointer,
    is_character: Bool[Array, "batch N"],
    boundaries: Int[Array, "batch N"],
    width: int,
) -> Beam:
    batch, size = is_character.shape
    lengths, decoder = is_character.sum(axis=-1), pointer.decoder
    projected = recurrence.times(pointer.states, decoder.input)
    exists = is_character.at[:, 0].set(True)[:, None, :]

    def advance(beam: Beam, step: Int[Array, ""]) -> tuple[Beam, None]:
        state = beam.configurations
        focus = Focus(state.top, _pick(state.heads, state.top), _pick(state.latest, state.top))
        memory, _ = recurrence.step(
            decoder,
            jax.tree.map(lambda array: array.reshape(batch * width, -1), beam.memory),
            (pointer.read(projected, focus).reshape(batch * width, -1), jnp.ones(1, bool)),
        )
        hidden, cell = (array.reshape(batch, width, -1) for array in memory)
        points = jax.nn.log_softmax(pointer.point(hidden, Noise()), where=exists)
        classes = jax.nn.log_softmax(pointer.classify_all(hidden), axis=-2)
        moves = jax.vmap(jax.vmap(_moves, (0, 0, 0, None)))(state, points, classes, boundaries)
        # A finished sentence pops its root again and again, at no cost.
        is_over = (step >= 2 * lengths)[:, None, None] & (moves.scores > -jnp.inf)
        totals = beam.scores[..., None] + jnp.where(is_over, 0, moves.scores)

        scores, chosen = jax.lax.top_k(totals.reshape(batch, -1), width)
        targets, types = (at(array.reshape(batch, -1), chosen) for array in moves[1:])
        parents = chosen // (size + 1)
        state, memory = jax.tree.map(lambda array: at(array, parents), (state, (hidden, cell)))
        return Beam(
            jax.vmap(jax.vmap(Configuration.take))(state, targets, types), memory, scores
        ), None

    zeros = jnp.zeros((batch, width, len(decoder.recurrent)))
    start = jax.vmap(jax.vmap(Configuration.start))(jnp.repeat(is_character[:, None], width, 1))
    scores = jnp.full((batch, width), -jnp.inf).at[:, 0].set(0)
    return jax.lax.scan(advance, Beam(start, (zeros, zeros), scores), jnp.arange(2 * size - 2))[0]


class Moves(NamedTuple):
    """One move per character, which is an OUT arc or for the top a pop, and then the IN arc."""

    scores: Float[Array, " N+1"]
    targets: Int[Array, " N+1"]
    types: Int[Array, " N+1"]


def _moves(
    state: Configuration,
    points: Float[Array, " N"],
    classes: Float[Array, "types N"],
    boundaries: Int[Array, " N"],
) -> Moves:
    legal, position = state.legal_actions(boundaries), jnp.arange(len(points))
    is_top, before = position == state.top, legal.before_word
    # No later step reads a tag, so only the best one of each arc can matter.
    types = jnp.where(is_top, PAD, OUT + classes[OUT:].argmax(axis=0))
    scores = points + jnp.where(is_top, classes[PAD], classes[OUT:].max(axis=0))
    scores = jnp.append(scores, points[before] + classes[IN, before])
    is_legal = jnp.append(jnp.where(is_top, legal.pop, legal.out), legal.extend)
    scores = jnp.where(is_legal, jnp.fmax(scores, WORST), -jnp.inf)
    return Moves(scores, jnp.append(position, before), jnp.append(types, IN))


def _pick(values: Int[Array, "batch beam N"], position: Int[Array, "batch beam"]) -> Array:
    return jnp.take_along_axis(values, position[..., None], axis=-1)[..., 0]
