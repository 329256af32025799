"""For the encoder and the boundary network: the command line, starting weights and checkpoints."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file

from nital.networks.exchange import export_onnx, load_weights, read_weights
from nital.networks.fitting import fit_network


def create_parser(description, steps):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory of real micrographs")
    parser.add_argument("output", type=Path, help="the ONNX file to write")
    parser.add_argument("--steps", type=int, default=steps)
    parser.add_argument("--rate", type=float, default=2e-3)
    parser.add_argument("--start", type=Path, help="ONNX weights to start from, in place of ImageNet's")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def read_image(path, mode=None):
    with Image.open(path) as picture:
        return np.asarray(picture.convert(mode) if mode else picture)


def load_imagenet_weights() -> dict[str, torch.Tensor]:
    """timm's ConvNeXt-atto from Hugging Face."""

    weights = load_file(hf_hub_download("timm/convnext_atto.d2_in1k", "model.safetensors"))
    return {"trunk." + name.replace("mlp.", ""): weight for name, weight in weights.items()}


def train_network(make_network, next_batch, loss, options):
    torch.manual_seed(options.seed)
    network = make_network()
    load_weights(network, read_weights(options.start.read_bytes()) if options.start else load_imagenet_weights())
    losses, start = [], time.time()

    def report_loss(step, value):
        losses.append(value)
        if step % 500 == 499:
            print(f"step {step + 1}: loss {np.mean(losses[-500:]):.4f}, {time.time() - start:.0f} s", flush=True)
            checkpoint = make_network()
            checkpoint.load_state_dict(network.state_dict())
            options.output.write_bytes(export_onnx(checkpoint))

    fit_network(network, next_batch, loss, options.steps, options.rate, report_loss)
    options.output.write_bytes(export_onnx(network))
