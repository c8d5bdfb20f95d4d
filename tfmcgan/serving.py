"""Writing SavedModels in the layout that TF Serving watches."""

import errno
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from tfmcgan.errors import UserError, first_line
from tfmcgan.files import atomic
from tfmcgan.formats import write_versioned
from tfmcgan.locations import EXPORT_FORMAT, EXPORT_NOTE, check_export_folder, versions

BATCHING_CONFIG = """\
max_batch_size { value: 256 }
batch_timeout_micros { value: 1000 }
max_enqueued_batches { value: 100 }
num_batch_threads { value: 4 }
enable_large_batch_splitting { value: true }
max_execution_batch_size { value: 256 }
"""


def export(model: Any, folder: str | Path) -> Path:
    """Write `model` to `folder`/<next version>/, whole or not at all, and return that path.

    `model` is any of this package's models, or what `load` returns.
    """
    folder = check_export_folder(folder)
    functions = model.serving_signatures()
    served = {name: function for name, function in functions.items() if not name.startswith("_")}
    module = tf.Module()
    module.functions = functions
    used = (variable for function in functions.values() for variable in function.get_concrete_function().variables)
    module.weights = list({id(variable): variable for variable in used}.values())
    folder.mkdir(parents=True, exist_ok=True)
    while True:
        target = folder / str(max(versions(folder), default=0) + 1)
        try:
            with atomic(target) as draft:
                tf.saved_model.save(module, draft, served, tf.saved_model.SaveOptions(experimental_custom_gradients=False))
                _write_extras(draft, served, getattr(model, "data_options", None))
            return target
        except tf.errors.OpError as error:
            raise UserError(f"cannot write {target}: {first_line(error).rpartition('; ')[2]}") from error
        except OSError as error:
            # Another export took this version number first.
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise


def _write_extras(version: Path, served: dict[str, Any], data_options: dict[str, Any] | None) -> None:
    extras = version / "assets.extra"
    extras.mkdir()
    (extras / "batching.config").write_text(BATCHING_CONFIG)
    # An export is handed to others, so it names public data only, never a path on this machine.
    public = data_options if data_options and data_options["source"] == "mnist" else None
    write_versioned(version / EXPORT_NOTE, EXPORT_FORMAT, {"data": public})
    with tf.io.TFRecordWriter(str(extras / "tf_serving_warmup_requests")) as writer:
        for name, function in served.items():
            log = prediction_log_pb2.PredictionLog()
            request = log.predict_log.request
            request.model_spec.signature_name = name
            for spec in function.get_concrete_function().structured_input_signature[0]:
                request.inputs[spec.name].CopyFrom(tf.make_tensor_proto(1, spec.dtype, [1, *spec.shape[1:]]))
            writer.write(log.SerializeToString(deterministic=True))
