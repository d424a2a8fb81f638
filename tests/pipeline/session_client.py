"""Loads an export as TF Serving does, with nothing of ours, and prints what it finds."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import tensorflow as tf
from tensorflow.python.framework import kernels
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

session = tf.compat.v1.Session(graph=tf.Graph())
with session.graph.as_default():
    meta_graph = tf.compat.v1.saved_model.loader.load(session, ["serve"], sys.argv[1])


def call(name, request):
    signature = meta_graph.signature_def[name]
    assert set(request) == set(signature.inputs)
    reply = session.run(
        {name: output.name for name, output in signature.outputs.items()},
        {signature.inputs[name].name: value for name, value in request.items()},
    )
    return {name: values.tolist() for name, values in reply.items()}


def warm_up(record):
    request = PredictionLog.FromString(record).predict_log.request
    inputs = {name: tf.make_ndarray(proto) for name, proto in request.inputs.items()}
    call(request.model_spec.signature_name, inputs)
    return request.model_spec.signature_name


def explore(n):
    controls = {"k": [5 + n % 7], "explore": [3], "seed": [n], "exclude_seen": [n % 2 == 0]}
    controls |= {"exclude_ids": [[f"coffee-{n}"]], "categories": [["toys" if n % 3 else ""]]}
    return call("recommend", request | controls)


def is_stock(op):
    """Nothing but TensorFlow is loaded, so these are its core ops, which TF Serving links."""
    if any(part in op for part in ("PyFunc", "Xla", "Mkl")):
        return False
    found = kernels.get_registered_kernels_for_op(op).kernel
    return any(kernel.device_type in ("CPU", "DEFAULT") for kernel in found)


request = json.loads(sys.argv[2])
reply, signature = call("serving_default", request), meta_graph.signature_def["serving_default"]
records = tf.data.TFRecordDataset(f"{sys.argv[1]}/assets.extra/tf_serving_warmup_requests")
graph = meta_graph.graph_def
nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
with ThreadPoolExecutor(16) as threads:
    together = list(threads.map(explore, range(200)))
found = {
    "tensors": {
        f"{side} {name}": [tf.as_dtype(tensor.dtype).name, len(tensor.tensor_shape.dim)]
        for side, tensors in (("in", signature.inputs), ("out", signature.outputs))
        for name, tensor in tensors.items()
    },
    "item_ids": [item.decode() for item in reply["item_ids"][0]],
    "model_id": reply["model_id"][0].decode(),
    "warmed_up": sorted(map(warm_up, records.as_numpy_iterator())),
    "threads_agree": together == list(map(explore, range(200))),
    "foreign_ops": sorted(op for op in {node.op for node in nodes} if not is_stock(op)),
    "uses_xla": any(node.attr["_XlaMustCompile"].b for node in nodes),
    "our_modules": [
        name for name in sys.modules if name.startswith(("intentrec", "tensorflow_recommenders"))
    ],
}
print(json.dumps(found))
