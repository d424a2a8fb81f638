"""Loads an export as TF Serving does, with nothing of ours, and prints what it finds."""

import json
import sys

import tensorflow as tf

with tf.compat.v1.Session(graph=tf.Graph()) as session:
    meta_graph = tf.compat.v1.saved_model.loader.load(session, ["serve"], sys.argv[1])
    signature = meta_graph.signature_def["serving_default"]
    request = json.loads(sys.argv[2])
    reply = session.run(
        {name: output.name for name, output in signature.outputs.items()},
        {signature.inputs[name].name: value for name, value in request.items()},
    )

graph = meta_graph.graph_def
nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
found = {
    "tensors": {
        f"{side} {name}": [tf.as_dtype(tensor.dtype).name, len(tensor.tensor_shape.dim)]
        for side, tensors in (("in", signature.inputs), ("out", signature.outputs))
        for name, tensor in tensors.items()
    },
    "item_ids": [item.decode() for item in reply["item_ids"][0]],
    "model_id": reply["model_id"][0].decode(),
    "ops": sorted({node.op for node in nodes}),
    "uses_xla": any(node.attr["_XlaMustCompile"].b for node in nodes),
    "our_modules": [
        name for name in sys.modules if name.startswith(("intentrec", "tensorflow_recommenders"))
    ],
}
print(json.dumps(found))
