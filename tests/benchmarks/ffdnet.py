"""FFDNet's time: a network of its shape (Zhang, Zuo and Zhang, 2018) with random weights."""

from functools import cache
from itertools import pairwise

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from bksvd_cli.parallel import granted_cpus

SHAPES = {1: (15, 64), 3: (12, 96)}  # By channels: the layers, and their width.


@cache
def session(channels):
    layers, width = SHAPES[channels]
    widths = [4 * channels + 1, *[width] * (layers - 1), 4 * channels]
    random, nodes, weights, source = np.random.default_rng(0), [], [], "in"
    for layer, (inputs, outputs) in enumerate(pairwise(widths), 1):
        taps = random.normal(0, (4.5 * inputs) ** -0.5, (outputs, inputs, 3, 3)).astype("f4")
        names = [f"weight{layer}", f"bias{layer}"]
        weights += map(numpy_helper.from_array, (taps, np.zeros(outputs, "f4")), names)
        nodes.append(
            helper.make_node("Conv", [source, *names], [source := f"sum{layer}"], pads=[1] * 4)
        )
        if layer < layers:
            nodes.append(helper.make_node("Relu", [source], [source := f"rectified{layer}"]))
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, count, None, None])]
        for name, count in (("in", widths[0]), (source, widths[-1]))
    )
    graph = helper.make_graph(nodes, "ffdnet", *ends, weights)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = granted_cpus()
    # Threads that spin after a run would slow the next entrant.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def ffdnet(noisy, sigma):
    """Does all its work, and returns None, since the result is no picture."""
    planes = np.moveaxis(np.atleast_3d(noisy), -1, 0).astype("f4") / 255
    height, width = (side // 2 * 2 for side in planes.shape[1:])
    cells = [planes[:, i:height:2, j:width:2] for i, j in np.ndindex(2, 2)]
    inputs = np.concatenate([*cells, np.full_like(cells[0][:1], sigma / 255)])
    (outputs,) = session(len(planes)).run(None, {"in": inputs[None]})
    outputs.reshape(2, 2, *cells[0].shape).transpose(3, 0, 4, 1, 2).copy()
