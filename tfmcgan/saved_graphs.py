"""Opening a SavedModel only if it does nothing but arithmetic: a graph is a program, and can touch files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.framework import op_def_registry

from tfmcgan.errors import UserError, first_line
from tfmcgan.locations import GRAPH

_HARMLESS_STATEFUL = {
    *("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape"),
    *("StatefulPartitionedCall", "While", "If", "Case", "Assert", "CheckNumerics"),
}
_HARMFUL_STATELESS = ("Abort", "Debug", "ImmutableConst", "PyFunc", "Xla")


def _reachable(meta_graph: Any) -> Iterator[Any]:
    """The nodes of every function that loading or calling the model can run."""
    library = {function.signature.name: function for function in meta_graph.graph_def.library.function}
    objects = meta_graph.object_graph_def
    waiting = list(objects.concrete_functions)
    for saved in objects.nodes:
        waiting += [*saved.function.concrete_functions, saved.bare_concrete_function.concrete_function_name]
    while waiting:
        function = library.pop(waiting.pop(), None)
        for node in function.node_def if function else ():
            yield node
            waiting.append(node.op)
            for value in node.attr.values():
                waiting += [value.func.name, *(branch.name for branch in value.list.func)]


def _is_arithmetic(name: str) -> bool:
    definition = op_def_registry.get(name)
    if definition is None or name in _HARMLESS_STATEFUL:
        return True
    # Reading a file does not count as stateful, but it takes the file's name as a string.
    takes_text = any(argument.type == tf.string.as_datatype_enum for argument in definition.input_arg)
    return not (definition.is_stateful or takes_text or name.startswith(_HARMFUL_STATELESS))


def beyond_arithmetic(path: Path) -> str:
    """What keeps the SavedModel in `path` from being a plain graph of pure functions; empty if nothing."""
    (meta_graph,) = saved_model_pb2.SavedModel.FromString((path / GRAPH).read_bytes()).meta_graphs
    found = set() if meta_graph.object_graph_def.nodes else {"a TensorFlow 1 graph"}
    for node in _reachable(meta_graph):
        if not _is_arithmetic(node.op):
            found.add(node.op)
        if "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b:
            found.add("a function with jit_compile=True")
    return ", ".join(sorted(found))


def open_saved_model(path: Path) -> Any:
    try:
        if not (found := beyond_arithmetic(path)):
            # Loading would print a traceback for this file, and carry on.
            if (path / "fingerprint.pb").exists():
                tf.saved_model.experimental.read_fingerprint(str(path))
            return tf.saved_model.load(path)
    # TensorFlow reports a cut-off file through many unrelated types.
    except Exception as error:
        raise UserError(f"the model in {path} is damaged or incomplete: {first_line(error)[:200]}") from error
    raise UserError(f"{path} was not opened, because it does more than arithmetic: {found}")
