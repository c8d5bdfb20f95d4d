"""Opening a SavedModel only if it does nothing but arithmetic. A graph is a program, and could touch files."""

from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.framework import op_def_registry

from tfmcgan.errors import UserError, first_line
from tfmcgan.locations import GRAPH

_HARMLESS_STATEFUL = {"ReadVariableOp", "ResourceGather", "StatefulPartitionedCall", "While", "If", "Assert"}
_HARMFUL_STATELESS = ("ReadFile", "MatchingFiles", "ImmutableConst", "PyFunc", "Debug", "Xla", "TFRecord")


def _side_effects(meta_graph: Any) -> set[str]:
    """The operations, among all that loading or calling can reach, that go beyond arithmetic."""
    library = {function.signature.name: function for function in meta_graph.graph_def.library.function}
    objects = meta_graph.object_graph_def
    waiting = list(objects.concrete_functions)
    for node in objects.nodes:
        waiting += [*node.function.concrete_functions, node.bare_concrete_function.concrete_function_name]
    found = set() if objects.nodes else {"a TensorFlow 1 graph"}
    while waiting:
        function = library.pop(waiting.pop(), None)
        for node in function.node_def if function else ():
            waiting.append(node.op)
            for value in node.attr.values():
                waiting += [value.func.name, *(branch.name for branch in value.list.func)]
            stateful = getattr(op_def_registry.get(node.op), "is_stateful", False)
            if (stateful and node.op not in _HARMLESS_STATEFUL) or node.op.startswith(_HARMFUL_STATELESS):
                found.add(node.op)
    return found


def open_saved_model(path: Path) -> Any:
    try:
        (meta_graph,) = saved_model_pb2.SavedModel.FromString((path / GRAPH).read_bytes()).meta_graphs
        found = _side_effects(meta_graph)
        if not found:
            return tf.saved_model.load(path)
    # TensorFlow reports a cut-off file through many unrelated types.
    except Exception as error:
        raise UserError(f"the model in {path} is damaged or incomplete: {first_line(error)[:200]}") from error
    raise UserError(f"{path} was not opened, because it does more than arithmetic: {', '.join(sorted(found))}")
