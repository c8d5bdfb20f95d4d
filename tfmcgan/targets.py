"""Densities to infer from, in the one form that variational inference and exact sampling both take."""

import dataclasses
import functools
import math
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfmcgan.errors import UserError, first_line
from tfmcgan.leapfrog import locate
from tfmcgan.problems import PROBLEMS, LogProb
from tfmcgan.target_names import MAX_DIM, parse_target_name


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    """An unnormalised density on all of ℝ^dim. Make one with `as_target`, which checks it."""

    log_prob: LogProb
    """float64 [batch, dim] to [batch], with the Jacobian of `constrain` included."""
    dim: int
    start: np.ndarray
    """An unconstrained point, of shape [dim], where `log_prob` is finite."""
    name: str = "the target"
    constrain: Callable[[tf.Tensor], tf.Tensor] = tf.identity
    """Unconstrained rows to rows of the user's parameters, flattened: [batch, len(labels)]."""
    part_labels: tuple[str, ...] = ()

    @functools.cached_property
    def labels(self) -> tuple[str, ...]:
        """A name for each column that `constrain` returns."""
        columns = self.constrain(tf.constant(self.start[None])).shape[1]
        return self.part_labels or tuple(f"z[{column}]" for column in range(columns))

    @functools.cached_property
    def compilable(self) -> bool:
        """Whether XLA can compile the density and two derivatives. Pass this as `jit_compile`."""

        def derivatives(z: tf.Tensor) -> Any:
            point = locate(self.log_prob, z)
            return point, tf.gradients(point.gradient, z), self.constrain(z)

        compiled = tf.function(derivatives, jit_compile=True, autograph=False)
        try:
            # Lowering finds the unsupported operations, without the cost of generating code.
            first, second = (
                compiled.experimental_get_compiler_ir(tf.constant(_near(self.start) + shift))(stage="hlo")
                for shift in (0, 1)
            )
        except (ValueError, LookupError, tf.errors.OpError):
            return False
        # Under `vectorized_map`, XLA takes the position for a constant, and would compile at every call.
        return first == second


def as_target(source: Any, dim: int | None = None, bijector: Any = None, start: Any = None) -> Target:
    """Make a checked Target from a function, a TFP distribution, a built-in NAME or 'FILE.py:FUNCTION'.

    A function maps float64 [batch, dim] to [batch]. With `bijector`, it takes the constrained values that
    the bijector produces. A TFP distribution, pinned to data if it is joint, brings its own bijector.
    `start` is a point in the unconstrained space.
    """
    name = getattr(source, "__name__", "the target")
    if isinstance(source, str):
        name = source
        file, attribute = parse_target_name(source)
        if file:
            source = _read_attribute(file, attribute)
        else:
            problem = PROBLEMS[attribute]
            source = Target(problem.log_prob, problem.dim, np.asarray(problem.start, np.float64), name)

    if isinstance(source, Target):
        if bijector is not None:
            raise UserError(f"{name} is already unconstrained, so it takes no bijector")
        target = source
    elif hasattr(source, "experimental_default_event_space_bijector"):
        with _blamed_on(name):
            target = _from_distribution(source, bijector, name)
    elif callable(source):
        target = _from_function(source, dim, bijector, name)
    else:
        raise UserError(f"{name} must be a function or a TFP distribution, not {type(source).__name__}")

    if dim not in (None, target.dim):
        raise UserError(f"{name} has {target.dim} dimensions, not {dim}; leave out --dim")
    if start is not None:
        if np.size(start) not in (1, target.dim):
            raise UserError(f"the start has {np.size(start)} numbers, but {name} has {target.dim} dimensions")
        target = dataclasses.replace(target, start=np.zeros(target.dim) + np.ravel(start))
    return target if target is source else _checked(target)


@contextmanager
def _blamed_on(name: str) -> Iterator[None]:
    """Turn whatever the user's code raises into one line."""
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        lines = [
            f" at line {frame.lineno}"
            for frame in traceback.extract_tb(error.__traceback__)
            if Path(frame.filename).name == Path(name.rpartition(":")[0] or name).name
        ]
        message = first_line(error).split("}} ")[-1]  # TensorFlow starts with a node's name in braces.
        raise UserError(f"{name} raised {type(error).__name__}{''.join(lines[-1:])}: {message}") from error


def _read_attribute(file: Path, attribute: str) -> Any:
    # As when Python runs a script, the file can import its neighbours. Its printing must not spoil --json.
    sys.path.append(str(file.resolve().parent))
    with _blamed_on(str(file)), redirect_stdout(sys.stderr):
        namespace = runpy.run_path(str(file))
    if attribute not in namespace:
        raise UserError(f"{file} defines no {attribute!r}")
    return namespace[attribute]


def _from_function(function: LogProb, dim: int | None, bijector: Any, name: str) -> Target:
    if dim is None:
        raise UserError(f"give the number of dimensions that {name} takes, with --dim or dim=")
    if not 1 <= dim <= MAX_DIM:
        raise UserError(f"dim must be from 1 to {MAX_DIM:,}, not {dim}")
    if bijector is None:
        return Target(function, dim, np.zeros(dim), name)

    def log_prob(z: tf.Tensor) -> tf.Tensor:
        value = function(bijector.forward(z))
        _check_shape(value, z, name)
        return tf.cast(value, tf.float64) + tf.cast(bijector.forward_log_det_jacobian(z, 1), tf.float64)

    return Target(log_prob, dim, np.zeros(dim), name, lambda z: _columns([bijector.forward(z)]))


def _from_distribution(distribution: Any, bijector: Any, name: str) -> Target:
    dtypes = tf.nest.flatten(distribution.dtype)
    if bijector is None:
        bijector = distribution.experimental_default_event_space_bijector()
    if bijector is None or not all(tf.as_dtype(dtype).is_floating for dtype in dtypes):
        raise UserError(
            f"{name} has a discrete variable: pin it to data with experimental_pin, or sum it out"
        )
    if any(shape.rank for shape in tf.nest.flatten(distribution.batch_shape)):
        raise UserError(f"{name} is a batch of distributions: use tfd.Independent or an AutoBatched joint")
    structure = bijector.inverse_event_shape(distribution.event_shape)
    shapes = [shape.as_list() for shape in tf.nest.flatten(structure)]
    sizes = [math.prod(shape) for shape in shapes]
    ranks = tf.nest.pack_sequence_as(structure, [len(shape) for shape in shapes])

    def unflatten(z: tf.Tensor) -> Any:
        parts = zip(tf.split(z, sizes, axis=1), shapes, dtypes, strict=True)
        return tf.nest.pack_sequence_as(
            structure, [tf.cast(tf.reshape(part, [-1, *shape]), dtype) for part, shape, dtype in parts]
        )

    def log_prob(z: tf.Tensor) -> tf.Tensor:
        parts = unflatten(z)
        # A pinned distribution has only the unnormalised density, whose integral is the evidence.
        density = getattr(distribution, "log_prob", None) or distribution.unnormalized_log_prob
        return tf.cast(density(bijector.forward(parts)), tf.float64) + tf.cast(
            bijector.forward_log_det_jacobian(parts, ranks), tf.float64
        )

    def constrain(z: tf.Tensor) -> tf.Tensor:
        return _columns(tf.nest.flatten(bijector.forward(unflatten(z))))

    events = distribution.event_shape
    if isinstance(events, dict):
        part_names = sorted(events)  # The order of tf.nest.flatten.
    else:
        part_names = getattr(events, "_fields", [f"var{index}" for index in range(len(shapes))])
    labels = tuple(
        f"{part}{list(index) or ''}"
        for part, shape in zip(part_names, tf.nest.flatten(events), strict=False)
        for index in np.ndindex(*shape)
    )
    named = tf.nest.is_nested(events) and len(part_names) == len(shapes)
    return Target(log_prob, sum(sizes), np.zeros(sum(sizes)), name, constrain, labels if named else ())


def _columns(parts: list[tf.Tensor]) -> tf.Tensor:
    flat = [tf.reshape(part, [-1, math.prod(part.shape[1:])]) for part in parts]
    return tf.concat([tf.cast(part, tf.float64) for part in flat], axis=1)


def _near(start: np.ndarray) -> np.ndarray:
    """The start, then points ever farther from it. Never a square array, which hides a wrong axis."""
    distances = [0, 1e-3, 1e-3, 0.1, 1, 1, 10, 100] + [1] * (len(start) == 8)
    directions = np.random.default_rng(0).normal(size=(len(distances), len(start)))
    return start + np.array(distances)[:, None] * directions


def _check_shape(value: Any, z: tf.Tensor, name: str) -> None:
    if not tf.is_tensor(value):
        raise UserError(
            f"{name} has no gradient: it must return a tensor made by TensorFlow operations,"
            f" not {type(value).__name__}"
        )
    if not value.shape.is_compatible_with(z.shape[:1]):
        raise UserError(f"{name} must map shape {z.shape} to {z.shape[:1]}, but it returned {value.shape}")


def _checked(target: Target) -> Target:
    """Refuse a density that could only give wrong answers, and make the rest safe to use in a graph."""
    name, function = target.name, target.log_prob
    z = tf.constant(_near(target.start))
    with _blamed_on(name), redirect_stdout(sys.stderr):
        with tf.GradientTape() as tape:
            tape.watch(z)
            value = function(z)
        _check_shape(value, z, name)
        gradient = tape.gradient(value, z) if value.dtype.is_floating else None
        first_rows = function(z[:3])
        _check_shape(first_rows, z[:3], name)
    if gradient is None:
        raise UserError(f"{name} has no gradient: compute it from its argument with TensorFlow operations")
    if not np.isfinite(value[0]):
        raise UserError(
            f"{name} is not finite at the start (it is {float(value[0])}): move the start, or use a bijector"
        )
    gradient = tf.convert_to_tensor(gradient).numpy()
    # The start itself may be a cusp, as the origin is for a norm.
    if not np.isfinite(gradient[:3]).all(axis=1).any():
        raise UserError(f"the gradient of {name} is not finite at the start")
    if (unused := np.flatnonzero((gradient == 0).all(axis=0))).size:
        raise UserError(f"{name} has no gradient in coordinate {unused[0]}; is {target.dim} the right --dim?")
    if not np.allclose(first_rows, value[:3], rtol=1e-4, atol=1e-4, equal_nan=True):
        raise UserError(f"{name} must give each row a value from that row alone; is an axis=-1 missing?")

    def log_prob(z: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.cast(function(z), tf.float64), z.shape[:1])

    with _blamed_on(name), redirect_stdout(sys.stderr):
        any_batch = tf.TensorSpec([None, target.dim], tf.float64)
        try:
            tf.function(log_prob, autograph=False).get_concrete_function(any_batch)
        except tf.errors.OperatorNotAllowedInGraphError:
            # Python's own `if` or `for` on a tensor, which AutoGraph can translate.
            function = tf.function(function, input_signature=[any_batch])
            function.get_concrete_function()
    return dataclasses.replace(target, log_prob=log_prob)
