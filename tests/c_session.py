"""Run a SavedModel through TensorFlow's C API: `python c_session.py LIBRARY MODEL`.

It imports neither tfmcgan nor TensorFlow's Python. Each line of input is a call, and gets a line back.
Tensors are [TF_DataType, shape, hex of the bytes].
"""

import ctypes
import json
import sys
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class Handle(c_void_p):
    """ctypes turns a plain c_void_p result into an int, which it would pass back as 32 bits."""


def array(kind, values):
    return (kind * len(values))(*values)


class Session:
    def __init__(self, library, model):
        self.library = ctypes.CDLL(library)
        self.status, self.graph = self.call("NewStatus"), self.call("NewGraph")
        tags = array(c_char_p, [b"serve"])
        arguments = self.call("NewSessionOptions"), None, model.encode(), tags, 1, self.graph, None
        self.session = self.checked("LoadSessionFromSavedModel", *arguments)

    def call(self, name, *arguments, returns=Handle):
        function = getattr(self.library, f"TF_{name}")
        function.restype = returns
        return function(*arguments)

    def checked(self, name, *arguments):
        result = self.call(name, *arguments, self.status)
        if self.call("GetCode", self.status, returns=c_int):
            raise RuntimeError(self.call("Message", self.status, returns=c_char_p).decode())
        return result

    def output(self, name):
        operation, index = name.split(":")
        return Output(self.call("GraphOperationByName", self.graph, operation.encode()), int(index))

    def encode(self, dtype, shape, content):
        raw = bytes.fromhex(content)
        tensor = self.call("AllocateTensor", dtype, array(c_int64, shape), len(shape), c_size_t(len(raw)))
        ctypes.memmove(self.call("TensorData", tensor), raw, len(raw))
        return tensor

    def decode(self, tensor):
        rank = self.call("NumDims", tensor, returns=c_int)
        shape = [self.call("Dim", tensor, axis, returns=c_int64) for axis in range(rank)]
        size = self.call("TensorByteSize", tensor, returns=c_size_t)
        raw = ctypes.string_at(self.call("TensorData", tensor), size)
        return self.call("TensorType", tensor, returns=c_int), shape, raw.hex()

    def run(self, feeds, fetch):
        inputs = array(Output, [self.output(name) for name in feeds])
        values = array(Handle, [self.encode(*tensor) for tensor in feeds.values()])
        outputs, results = array(Output, [self.output(fetch)]), array(Handle, [None])
        self.checked(
            "SessionRun", self.session, None, inputs, values, len(feeds), outputs, results, 1, None, 0, None
        )
        return self.decode(results[0])


if __name__ == "__main__":
    session = Session(*sys.argv[1:])
    for line in sys.stdin:
        try:
            reply = {"tensor": session.run(**json.loads(line))}
        except RuntimeError as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)
