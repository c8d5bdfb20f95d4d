"""A stand-in for TF Serving: its predict calls on loopback, answered by the C loader in a bare process."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import grpc
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc


class Server(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, version, process):
        saved = saved_model_pb2.SavedModel.FromString((version / "saved_model.pb").read_bytes())
        self.signatures, self.name = saved.meta_graphs[0].signature_def, version.parent.name
        self.process = process

    def Predict(self, request, context=None):
        signature = self.signatures[request.model_spec.signature_name or "serving_default"]
        assert request.model_spec.name in ("", self.name)
        assert set(request.inputs) == set(signature.inputs)
        feeds = {}
        for name, tensor in request.inputs.items():
            assert tensor.dtype == signature.inputs[name].dtype
            values = tf.make_ndarray(tensor)
            feeds[signature.inputs[name].name] = tensor.dtype, values.shape, values.tobytes().hex()
        call = {"feeds": feeds, "fetch": signature.outputs["x"].name}
        print(json.dumps(call), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        if "error" in reply:
            raise RuntimeError(reply["error"])
        dtype, shape, content = reply["tensor"]
        x = np.frombuffer(bytes.fromhex(content), tf.as_dtype(dtype).as_numpy_dtype).reshape(shape)
        return predict_pb2.PredictResponse(outputs={"x": tf.make_tensor_proto(x)})

    def __call__(self, signature_name="serving_default", **inputs):
        """Give plain values the signature's types, as the REST API does."""
        request = predict_pb2.PredictRequest(model_spec={"signature_name": signature_name})
        for name, values in inputs.items():
            dtype = tf.as_dtype(self.signatures[signature_name].inputs[name].dtype)
            request.inputs[name].CopyFrom(tf.make_tensor_proto(np.array(values, dtype.as_numpy_dtype)))
        return tf.make_ndarray(self.Predict(request).outputs["x"])

    @contextmanager
    def grpc_address(self):
        server = grpc.server(ThreadPoolExecutor(1))
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.stop(None)

    @contextmanager
    def rest_address(self):
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                assert self.path == f"/v1/models/{model.name}:predict"
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                x = model(body.get("signature_name", "serving_default"), **body["inputs"])
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps({"outputs": x.tolist()}).encode())

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.05]).start()
            try:
                yield f"127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()


@contextmanager
def serve(version):
    library = Path(tf.__file__).with_name("libtensorflow_cc.so.2")
    # -I and -S leave only the standard library to import.
    command = [sys.executable, "-I", "-S", Path(__file__).with_name("c_session.py"), library, version]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Server(version, process)
