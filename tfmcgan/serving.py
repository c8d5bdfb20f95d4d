"""Writing SavedModels in the layout that TF Serving watches."""

import errno
import os
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from tfmcgan.errors import UserError, tensorflow_cause
from tfmcgan.files import atomic
from tfmcgan.formats import write_versioned
from tfmcgan.loading import load
from tfmcgan.locations import EXPORT_FORMAT, EXPORT_NOTE, check_export_folder, public_data, versions
from tfmcgan.saved_graphs import beyond_arithmetic

BATCHING_CONFIG = """\
# Also the most rows in one request.
max_batch_size { value: 256 }
batch_timeout_micros { value: 1000 }
max_enqueued_batches { value: 100 }
num_batch_threads { value: 4 }
"""


def export(model: Any, folder: str | os.PathLike) -> Path:
    """Write `model` to `folder`/<next version>/, whole or not at all, and return that path.

    `model` is anything that `load` takes or returns.
    """
    folder = check_export_folder(folder)
    chain = load(model)
    # A server would switch to the new version at once.
    if not np.isfinite(chain.sample(4, steps=1)).any():
        raise UserError(f"{chain.name} gives only NaN or infinity, so it was not exported")
    folder.mkdir(parents=True, exist_ok=True)
    while True:
        target = folder / str(max(versions(folder), default=0) + 1)
        try:
            with atomic(target) as draft:
                _save(chain.serving_signatures(), draft)
                note = {"data": public_data(chain.data_options)}
                write_versioned(draft / EXPORT_NOTE, EXPORT_FORMAT, note)
            return target
        except tf.errors.OpError as error:
            raise UserError(f"cannot write {target}: {tensorflow_cause(error)}") from error
        except OSError as error:
            # Another export took this version number first.
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise


def _save(functions: dict[str, Any], version: Path) -> None:
    served = {name: function for name, function in functions.items() if not name.startswith("_")}
    module = tf.Module()
    module.functions = functions
    # Only the weights that the functions read, so neither the critic nor the optimiser.
    graphs = [function.get_concrete_function() for function in functions.values()]
    module.weights = list({id(weight): weight for graph in graphs for weight in graph.variables}.values())
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, version, served, options)
    if found := beyond_arithmetic(version):
        raise UserError(f"a served model must be plain arithmetic on its inputs, but this one uses {found}")
    extras = version / "assets.extra"
    extras.mkdir()
    (extras / "batching.config").write_text(BATCHING_CONFIG)
    _write_warm_up(served, extras / "tf_serving_warmup_requests")


def _write_warm_up(served: dict[str, Any], path: Path) -> None:
    """One request for each signature, so that the server optimises its graphs before a client waits."""
    with tf.io.TFRecordWriter(str(path)) as writer:
        for name, function in served.items():
            log = prediction_log_pb2.PredictionLog()
            request = log.predict_log.request
            request.model_spec.signature_name = name
            for spec in function.input_signature:
                request.inputs[spec.name].CopyFrom(tf.make_tensor_proto(1, spec.dtype, [1, *spec.shape[1:]]))
            writer.write(log.SerializeToString(deterministic=True))
