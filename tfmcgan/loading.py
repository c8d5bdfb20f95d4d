"""One interface for a run folder, a SavedModel, a shipped model and a model in memory."""

import os
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfmcgan.chain import Info
from tfmcgan.errors import UserError
from tfmcgan.formats import read_versioned
from tfmcgan.locations import EXPORT_FORMAT, EXPORT_NOTE, GRAPH, locate, public_data
from tfmcgan.runs import Run
from tfmcgan.sampling import Blocks, Chain
from tfmcgan.saved_graphs import open_saved_model
from tfmcgan.signatures import as_kernel


class Generator(Chain):
    """A model with no transition, such as a VAE. It gives independent samples, and nothing else."""

    def __init__(self, functions: dict[str, Any], **description: Any) -> None:
        draw = functions["serving_default"]
        spec = draw.get_concrete_function().structured_outputs["x"]

        def start(seed: tf.Tensor) -> tf.Tensor:
            # Some take `steps` after the seed, to look like a chain, and ignore it.
            steps = [tf.zeros(tf.shape(seed), tf.int32) for _ in draw.input_signature[1:]]
            return draw(tf.cast(seed, tf.int64), *steps)["x"]

        super().__init__(
            lambda x, _: (x, Info()), start, spec.shape[1:], spec.dtype, functions=functions, **description
        )

    def no_chain(self) -> UserError:
        return UserError(f"{self.name} has no chain to run: it can only draw independent samples")

    def walk(
        self, n: int, times: Sequence[int], seed: int = 0, *, start: Any = None, **options: Any
    ) -> Blocks:
        if start is not None or len(times) > 1:
            raise self.no_chain()
        # One step that changes nothing, which `progress` counts.
        return super().walk(n, [1], seed, **options)


def load(model: Any) -> Chain:
    """Open a run folder, a SavedModel (its newest version), a shipped model, or a model in memory."""
    if isinstance(model, Chain):
        return model
    if hasattr(model, "serving_signatures"):
        name = getattr(model, "name", type(model).__name__)
        return _as_chain(model.serving_signatures(), model, name, getattr(model, "data_options", None))
    if not isinstance(model, str | os.PathLike):
        raise UserError(f"expected a tfmcgan model, or the path or name of one, not a {type(model).__name__}")
    path = locate(model)
    if not (path / GRAPH).exists():
        run = Run.open(path)
        restored = run.restore_model()
        chain = _as_chain(restored.serving_signatures(), restored, path.resolve().name, run.config.data)
        chain.data_fingerprint = run.config.fingerprint
        return chain
    note = read_versioned(path / EXPORT_NOTE, EXPORT_FORMAT)
    module, name = open_saved_model(path), "/".join(path.resolve().parts[-2:])
    return _as_chain(dict(module.functions), module, name, public_data(note.get("data")))


def _as_chain(functions: dict[str, Any], owner: Any, name: str, data_options: Any) -> Chain:
    description = {"name": name, "data_options": data_options, "functions": functions}
    chain: Chain
    if "_kernel" in functions:
        spec = functions["_kernel"].input_signature[0]
        kernel = as_kernel(functions["_kernel"])
        chain = Chain(kernel, functions["_start"], spec.shape[1:], spec.dtype, **description)
    else:
        chain = Generator(**description)
    # Functions refer to their variables only weakly, and `load(path).kernel` may outlive the chain.
    vars(chain.kernel)["owner"] = owner
    return chain
