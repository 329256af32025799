"""Replace the operators of an 8-bit graph that ONNX Runtime runs slowly by faster ones that give the same values."""

import numpy as np
from onnx import helper, numpy_helper

TO_CHANNELS_LAST, TO_CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
MAX_WEIGHT = 63  # as the quantiser's `reduce_range`


class GraphBuilder:
    """Copies a graph node by node. Each method returns the name of its output."""

    def __init__(self, graph):
        self.nodes, self.constants = [], {one.name: one for one in graph.initializer}
        self.producers = {name: node for node in graph.node for name in node.output}

    def add_node(self, operator, *inputs, **attributes):
        """An input is a name or a constant."""
        name = f"rewritten/{len(self.nodes)}"
        names = [value if isinstance(value, str) else f"{name}/{index}" for index, value in enumerate(inputs)]
        for key, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                self.constants[key] = numpy_helper.from_array(np.asarray(value), key)
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def unfold_rows(self, x, width):
        """(1, 2 * rows, columns, width) from (1, rows, ...) in which each row holds two. A 0 copies that dimension."""
        x = self.add_node("Reshape", self.add_node("Reshape", x, [0, 0, 2, -1, width]), [1, 1, -1, 0, 0])
        return self.add_node("Squeeze", x, [0])

    def add_upsampling(self, resize):
        """Bilinear doubling, as repetition and a 3 x 3 filter."""
        conv = self.producers[resize.input[0]]
        grid, width = conv.input[6:8], self.constants[conv.input[3]].dims[0]
        x = self.add_node("Transpose", resize.input[0], perm=TO_CHANNELS_LAST)
        x = self.unfold_rows(self.add_node("Tile", self.add_node("Tile", x, [1, 1, 1, 2]), [1, 1, 2, 1]), width)
        x = self.add_node("Transpose", self.add_node("Pad", x, [0, 1, 1, 0] * 2, mode="edge"), perm=TO_CHANNELS_FIRST)
        weights = np.tile(np.outer([1, 2, 1], [1, 2, 1]).astype(np.int8), (width, 1, 1, 1))
        return self.add_node("QLinearConv", x, *grid, weights, np.float32(1 / 16), np.int8(0), *grid, group=width)

    def add_pixel_shuffle(self, shuffle):
        """With the float 1 x 1 convolution before it: one product for the even rows and one for the odd."""
        conv = self.producers[shuffle.input[0]]
        x, scale, zero_point = self.producers[conv.input[0]].input
        weights, bias = (numpy_helper.to_array(self.constants[name]) for name in conv.input[1:])
        count, x, halves = len(bias) // 4, self.add_node("Transpose", x, perm=TO_CHANNELS_LAST), []
        for indices in np.arange(len(bias)).reshape(count, 4).T.reshape(2, -1):
            steps = np.abs(matrix := weights[indices, :, 0, 0].T).max(0) / MAX_WEIGHT
            inputs = (matrix / steps).round().astype(np.int8), scale, steps, zero_point, "", bias[indices]
            halves.append(self.add_node("MatMulIntegerToFloat", x, *inputs, domain="com.microsoft"))
        x = self.unfold_rows(self.add_node("Concat", *halves, axis=2), count)
        return self.add_node("Transpose", x, perm=TO_CHANNELS_FIRST)


def rewrite_graph(graph):
    builder = GraphBuilder(graph)
    for node in graph.node:
        if add := {"Resize": builder.add_upsampling, "DepthToSpace": builder.add_pixel_shuffle}.get(node.op_type):
            add(node)
            builder.nodes[-1].output[0] = node.output[0]
        else:
            builder.nodes.append(node)
    used, nodes = {output.name for output in graph.output}, []
    for node in reversed(builder.nodes):
        if used.intersection(node.output):
            used.update(node.input)
            nodes.insert(0, node)
    constants = [one for name, one in builder.constants.items() if name in used]
    return helper.make_graph(nodes, graph.name, graph.input, graph.output, constants)
