"""Convert a trained network to the 8-bit graph that nital runs."""

import argparse
import copy
import re
from pathlib import Path

import onnx
import torch
from onnxruntime import quantization
from prune import distil_network, fold_norms, prune_trunk
from rewrite import rewrite_graph
from structure import add_pool_arguments, start_sample_pool

from nital.networks.architecture import Encoder, StructureNetwork, UNet
from nital.networks.exchange import export_onnx, load_weights, read_weights
from nital.networks.structure_training import augment_batch
from nital.segmentation.structure.survey import WINDOW_PX

CALIBRATION_COUNT = 256
ARCHITECTURES = {"encoder": Encoder, "structure": StructureNetwork, "boundaries": lambda: UNet(2)}
OPERATORS = ["Conv", "Relu", "Add", "Resize"]
# ConvNeXt's residual stream has outliers, and outputs need more than 256 levels.
FLOAT_NODES = ["conv_dw", "stem", r"trunk.*/Add", "surveyor", "describe", "head.3"]
FLOAT_NODES += [r"to_\w+/Relu"]  # the quantiser drops a ReLU even where its input has a second consumer


class CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self, images):
        self.feeds = ({"image": image[None].numpy()} for image in images)

    def get_next(self):
        return next(self.feeds, None)


def quantise_network(network, images, path):
    fold_norms(network)
    model = onnx.load_from_string(export_onnx(network, is_half=False))
    names = [node.name for node in model.graph.node]
    quantization.quantize_static(
        model,
        path,
        CalibrationReader(images),
        quantization.QuantFormat.QOperator,
        OPERATORS,
        per_channel=True,
        reduce_range=True,  # processors without VNNI saturate on 8-bit weights, and would give other answers
        activation_type=quantization.QuantType.QUInt8,
        nodes_to_exclude=[name for name in names if re.search("|".join(FLOAT_NODES), name)],
        extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.05},
    )
    model = onnx.load(path)
    model.graph.CopyFrom(rewrite_graph(model.graph))
    onnx.save(model, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of real micrographs")
    parser.add_argument("kind", choices=ARCHITECTURES)
    parser.add_argument("input", type=Path, help="the trained ONNX file")
    parser.add_argument("output", type=Path, help="the ONNX file to write")
    parser.add_argument("--steps", type=int, default=2000, help="of training the pruned network to imitate the input")
    parser.add_argument("--batch-size", type=int, default=48)
    add_pool_arguments(parser)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    pool, teacher = start_sample_pool(options), ARCHITECTURES[options.kind]()
    load_weights(teacher, read_weights(options.input.read_bytes()))

    def draw_images(count=options.batch_size):
        images = augment_batch(*pool.draw_batch(count), WINDOW_PX)[0]
        return images[:, : teacher.trunk.stem[0].in_channels].contiguous(memory_format=torch.channels_last)

    network, images = copy.deepcopy(teacher), draw_images(CALIBRATION_COUNT).cpu()
    prune_trunk(network.trunk, images)
    if options.steps:
        teacher.to(options.device, memory_format=torch.channels_last)
        distil_network(network, teacher, draw_images, options.steps)
    quantise_network(network, images.contiguous(), options.output)


if __name__ == "__main__":
    main()
