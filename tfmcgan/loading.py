"""One interface for a run folder, a SavedModel, a shipped model and a model in memory."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from tfmcgan.chain import Info
from tfmcgan.errors import UserError
from tfmcgan.formats import read_versioned
from tfmcgan.locations import EXPORT_FORMAT, EXPORT_NOTE, GRAPH, locate
from tfmcgan.runs import Run
from tfmcgan.sampling import Chain
from tfmcgan.saved_graphs import open_saved_model


class Generator(Chain):
    """A model with no transition, such as a VAE. It gives samples, and nothing else."""

    def __init__(self, served: dict[str, Any], **description: Any) -> None:
        self._served = served
        (spec,) = served["sample"].get_concrete_function().structured_outputs.values()

        def start(seed: tf.Tensor) -> tf.Tensor:
            return served["sample"](tf.cast(seed, tf.int64), tf.zeros(tf.shape(seed), tf.int32))["x"]

        super().__init__(lambda x, _: (x, Info()), start, spec.shape[1:], spec.dtype, **description)

    def serving_signatures(self) -> dict[str, Any]:
        return dict(self._served)

    def walk(self, n: int, times: Any, seed: int = 0, *, start: Any = None, **options: Any) -> Any:
        if start is not None or len(times) > 1:
            raise UserError(f"{self.name} has no chain to run: it can only draw independent samples")
        return super().walk(n, [0], seed, **options)


def load(model: Any) -> Chain:
    """Open a run folder, a SavedModel (its newest version), a shipped model, or a model in memory."""
    if isinstance(model, Chain):
        return model
    if not isinstance(model, str | Path):
        return _as_chain(model.serving_signatures(), model, model.name, getattr(model, "data_options", None))
    path = locate(model)
    if not (path / GRAPH).exists():
        run = Run.open(path)
        restored = run.restore_model()
        return _as_chain(restored.serving_signatures(), restored, path.resolve().name, run.config.data)
    if not (path / EXPORT_NOTE).exists():
        raise UserError(f"{path} was not exported by tfmcgan, or is incomplete: it has no {EXPORT_NOTE}")
    note = read_versioned(path / EXPORT_NOTE, EXPORT_FORMAT)
    module = open_saved_model(path)
    return _as_chain(dict(module.functions), module, "/".join(path.resolve().parts[-2:]), note.get("data"))


def _as_chain(functions: dict[str, Any], owner: Any, name: str, data_options: Any) -> Chain:
    chain: Chain
    if "_kernel" in functions:
        step = functions["_kernel"]
        spec = step.input_signature[0]

        def kernel(x: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, Info]:
            return step(x, tf.cast(seed, tf.uint64)), Info()

        chain = Chain(kernel, functions["_start"], spec.shape[1:], spec.dtype, name=name, data_options=data_options)
    else:
        chain = Generator(functions, name=name, data_options=data_options)
    # Functions refer to their variables only weakly.
    vars(chain)["_owner"] = owner
    return chain
