"""Training on several devices or machines. Only `strategy` and `average` need TensorFlow."""

import json
import os
from typing import Any

from tfmcgan.errors import UserError


def _description() -> tuple[dict[str, list[str]], dict[str, Any]]:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        return {job: list(hosts) for job, hosts in config.get("cluster", {}).items()}, dict(
            config.get("task", {})
        )
    except (ValueError, AttributeError, TypeError) as error:
        raise UserError(f"TF_CONFIG is not a JSON object with a cluster and a task: {error}") from error


def workers() -> int:
    cluster, _ = _description()
    return max(1, len(cluster.get("chief", [])) + len(cluster.get("worker", [])))


def is_chief() -> bool:
    cluster, task = _description()
    chief = ("chief" if "chief" in cluster else "worker", 0)
    return workers() == 1 or (task.get("type"), task.get("index")) == chief


def strategy() -> Any:
    """Every machine in TF_CONFIG, or else every GPU here."""
    import tensorflow as tf

    if workers() > 1:
        return tf.distribute.MultiWorkerMirroredStrategy()
    if len(tf.config.list_logical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy()
    return tf.distribute.get_strategy()


def average(strategy: Any, values: list[float]) -> list[float]:
    """The mean over the workers, so that all of them act on the same clock and stop together."""
    import tensorflow as tf

    if not isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
        return values
    local = strategy.experimental_distribute_values_from_function(lambda _: tf.constant(values, tf.float64))
    return strategy.reduce("MEAN", local, axis=None).numpy().tolist()
