"""Loading TensorFlow without its start-up chatter."""

import os
import sys
import warnings

from tfmcgan import cluster


def start_tensorflow() -> None:
    """Import TensorFlow quietly. Set TF_CPP_MIN_LOG_LEVEL=0 to see what it has to say."""
    quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3"
    # Off by default on some AMD processors, where it is faster too.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # Some lines come from C++ before any log level applies, so the descriptor itself is diverted.
    sys.stderr.flush()
    console = os.dup(2)
    try:
        if quiet:
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, 2)
            os.close(nowhere)
        import tensorflow as tf

        tf.config.list_physical_devices()
        if quiet:
            from absl import logging

            tf.get_logger().setLevel("ERROR")
            logging.set_verbosity(logging.ERROR)
            warnings.simplefilter("ignore", FutureWarning)
            # XLA announces its first compilation in the same way. A cluster must come before any such work.
            if cluster.workers() == 1:
                tf.function(lambda x: x + 1, jit_compile=True, autograph=False)(tf.constant(0))
    finally:
        os.dup2(console, 2)
        os.close(console)
