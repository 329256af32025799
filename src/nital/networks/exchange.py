"""Moving weights between PyTorch and ONNX, so that the shipped graphs are also what training starts from."""

import io
import warnings

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from nital.networks.architecture import Encoder, UNet

_WEIGHT_PREFIX = "half:"


def export_onnx(network: Encoder | UNet, is_half: bool = True) -> bytes:
    """ONNX for any image size. With `is_half`, weights are stored as float16, which halves the file."""
    network = network.cpu().eval()
    channels = network.trunk.stem.state_dict()["0.weight"].shape[1]
    sides = {name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in ("image", *network.outputs)}
    stream = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter is deprecated, but keeps parameter names
        torch.onnx.export(
            network,
            (torch.zeros(1, channels, 64, 64),),
            stream,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=list(network.outputs),
            dynamic_axes=sides,
            opset_version=20,
            do_constant_folding=False,
            dynamo=False,
        )
    if not is_half:
        return stream.getvalue()
    model = onnx.load_from_string(stream.getvalue())
    casts = []
    for weight in model.graph.initializer:
        name = weight.name
        weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).astype("f2"), _WEIGHT_PREFIX + name))
        casts.append(helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT))
    nodes = [*casts, *model.graph.node]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model.SerializeToString()


def read_weights(graph: bytes) -> dict[str, torch.Tensor]:
    return {
        weight.name.removeprefix(_WEIGHT_PREFIX): torch.from_numpy(numpy_helper.to_array(weight).astype(np.float32))
        for weight in onnx.load_from_string(graph).graph.initializer
    }


def load_weights(network: Encoder | UNet, weights: dict[str, torch.Tensor]) -> None:
    """Take over the weights that the two networks share, between grey and RGB input if need be."""
    own = network.state_dict()
    stem = "trunk.stem.0.weight"
    if (channels := own[stem].shape[1]) != weights[stem].shape[1]:
        weights = weights | {stem: weights[stem].sum(1, keepdim=True).repeat(1, channels, 1, 1) / channels}
    shared = {
        name: weight.reshape(own[name].shape)
        for name, weight in weights.items()
        if name in own and weight.numel() == own[name].numel()
    }
    network.load_state_dict(shared, strict=False)
