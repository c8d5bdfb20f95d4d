"""Any kernel as a TensorFlow Probability `TransitionKernel`."""

from typing import Any

import tensorflow as tf
import tensorflow_probability as tfp

from tfmcgan import noise
from tfmcgan.chain import Info, Kernel, State
from tfmcgan.errors import UserError


class _Adapter(tfp.mcmc.TransitionKernel):
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    @property
    def parameters(self) -> dict[str, Any]:
        return {"kernel": self._kernel}

    @property
    def is_calibrated(self) -> bool:
        return getattr(self._kernel, "is_calibrated", False)

    def one_step(
        self, current_state: State, previous_kernel_results: Any, seed: Any = None
    ) -> tuple[State, Info]:
        x = tf.nest.map_structure(tf.convert_to_tensor, current_state)
        first = tf.nest.flatten(x)[0]
        if len(first.shape) == 0:
            raise UserError("the state needs one row for each chain, but it is a scalar")
        # TFP's seed is two 32-bit integers for the whole batch.
        whole_seed = tf.bitcast(tfp.random.sanitize_seed(seed), tf.int64)
        moved, info = self._kernel(x, noise.row_seeds(whole_seed, tf.shape(first)[0]))
        moved = tf.nest.map_structure(lambda new, old: tf.ensure_shape(new, old.shape), moved, x)
        # TFP's loops cannot carry None.
        fields: list[Any] = [
            () if field is None else tf.ensure_shape(field, first.shape[:1]) for field in info
        ]
        return moved, Info(*fields)

    def bootstrap_results(self, init_state: State) -> Info:
        _, info = self.one_step(init_state, None, seed=(0, 0))
        return tf.nest.map_structure(tf.zeros_like, info)


def as_tfp_kernel(source: Any) -> tfp.mcmc.TransitionKernel:
    """Wrap a kernel, an `Operator`, or anything with a `.kernel`, for `tfp.mcmc.sample_chain`.

    The state has one row for each chain. The kernel results are the step's `Info`, with `()` in the
    fields that the kernel does not report.
    """
    kernel = getattr(source, "kernel", source)
    if not callable(kernel):
        raise UserError(f"as_tfp_kernel needs a kernel(x, seed), but got {type(source).__name__}")
    return _Adapter(kernel)
