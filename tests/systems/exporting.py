import functools
import re

import jax

from jaxparse._batching import stack
from jaxparse._prediction import Predictor
from jaxparse._systems import Request
from jaxparse._training.step import Trainer, train_step


def assert_exports(system, sentences, width):
    """Training and prediction lower for CUDA and TPU, with no host callback."""
    trainer, predictor = Trainer(system), Predictor(system)
    state, rows = trainer.state_shapes(), 8 * trainer.devices.count
    step = functools.partial(train_step, system, trainer.devices)
    has_extras = system.recipe.loss != "margin" and system.recipe.decoder.kind != "pointer"
    request = Request(2, confidence=True, keep_annotated=True) if has_extras else Request()
    queries = stack(system.inputs(sentences, request), rows, width)
    for function, arguments in [
        (step, (state, stack(system.training_set(sentences).examples, rows, width))),
        (predictor.step(request), (state.prediction_params, queries)),
    ]:
        leaves, structure = jax.tree.flatten(arguments)

        def on_leaves(*leaves, function=function, structure=structure):
            return jax.tree.leaves(function(*jax.tree.unflatten(structure, leaves)))

        shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
        exported = jax.export.export(jax.jit(on_leaves), platforms=["cuda", "tpu"])(*shapes)
        program = exported.mlir_module()
        assert "stablehlo.while" in program
        assert not re.search(r"custom_call @\w*callback|stablehlo\.(send|outfeed)", program)
