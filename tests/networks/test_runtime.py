import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from nital import NitalError
from nital.networks.runtime import Network


def filling(shape):
    graph = helper.make_graph(
        [helper.make_node("ConstantOfShape", ["shape"], ["maps"])],
        "filling",
        [],
        [helper.make_tensor_value_info("maps", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.array(shape), "shape")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9).SerializeToString()


def test_a_small_graph_cannot_take_unbounded_memory():
    assert Network.checked(filling([1, 2, 3])).run("maps", {}, (2, 3)).shape == (2, 3)
    with pytest.raises(NitalError, match="Available memory"):
        Network.checked(filling([1, 2**20, 2**18])).run("maps", {})


def test_an_answer_of_the_wrong_shape_never_reaches_a_kernel():
    with pytest.raises(NitalError, match="damaged"):
        Network(filling([1, 2, 3])).run("maps", {}, (2, 4))


def test_bytes_that_are_no_graph_are_refused():
    with pytest.raises(NitalError, match="damaged"):
        Network.checked(b"not a graph")
