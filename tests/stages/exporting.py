import functools
import re

import jax

from jaxparse._model.heads.base import Request
from jaxparse._model.prediction import Predictor
from jaxparse._training.feeding import in_dispatches
from jaxparse._training.step import Trainer, train_step
from jaxparse.features._batches import stack


def assert_exports(stage, sentences, width):
    """Training and prediction lower for CUDA and TPU, with no host callback."""
    trainer, predictor = Trainer(stage), Predictor(stage)
    state, rows = trainer.state_shapes(), 8 * trainer.devices.count
    step = functools.partial(train_step, stage, trainer.devices)
    has_extras = stage.settings.loss != "margin" and stage.settings.decoder.kind in (
        "eisner",
        "mst",
    )
    request = Request(2, confidence=True, keep_annotated=True) if has_extras else Request()
    queries = stack(predictor.queries(sentences, request), rows, width)
    batch = stack(stage.training_set(sentences)[0], rows, width)
    # An accelerator is given several batches at once, and runs the plain step on each.
    [(_, stacked)] = in_dispatches([batch] * 2, [(batch, 2)], most=2)
    assert_lowers(step, state, stacked)
    assert_lowers(predictor.step(request)._function, state.prediction_params, queries)


def assert_lowers(function, *arguments):
    leaves, structure = jax.tree.flatten(arguments)

    def on_leaves(*leaves):
        return jax.tree.leaves(function(*jax.tree.unflatten(structure, leaves)))

    shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
    exported = jax.export.export(jax.jit(on_leaves), platforms=["cuda", "tpu"])(*shapes)
    program = exported.mlir_module()
    assert "stablehlo.while" in program
    assert not re.search(r"custom_call @\w*callback|stablehlo\.(send|outfeed)", program)
    return program
