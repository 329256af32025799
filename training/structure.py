"""Train the shipped structure network for a fixed time. CPU workers keep a pool of samples on the device fresh."""

import argparse
import math
import os
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from structure_images import load_training_images
from torch.utils.data import DataLoader, IterableDataset

from nital.networks.architecture import StructureNetwork
from nital.networks.exchange import export_onnx, load_weights, read_weights
from nital.networks.fitting import enable_autocast
from nital.networks.structure_samples import draw_image_sample, draw_simulated_sample
from nital.networks.structure_training import LOSS_WEIGHTS, augment_batch, compute_losses
from nital.parallel import limit_threads

CHUNK_SIZE, SIDE_PX = 16, 192


class SampleStream(IterableDataset):
    def __init__(self, images, probabilities):
        self.images, self.probabilities = images, [*probabilities, 1 - sum(probabilities)]

    def __iter__(self):
        os.nice(10)  # the training loop's own thread feeds the GPU
        rng = np.random.default_rng(torch.initial_seed())
        while True:
            index = rng.choice(len(self.probabilities), p=self.probabilities)
            yield draw_image_sample(self.images[index], rng) if index < len(self.images) else draw_simulated_sample(rng)


class SamplePool:
    def __init__(self, chunks, capacity, device):
        self.tensors = [part.new_empty((capacity, *part.shape[1:]), device=device) for part in next(chunks)]
        self.capacity, self.written_count = capacity, 0
        threading.Thread(target=self.store_chunks, args=(chunks,), daemon=True).start()

    def store_chunks(self, chunks):
        for chunk in chunks:
            start = self.written_count % self.capacity
            for tensor, part in zip(self.tensors, chunk, strict=True):
                tensor[start : start + CHUNK_SIZE] = part
            self.written_count += CHUNK_SIZE

    def draw_batch(self, batch_size):
        while self.written_count < batch_size:
            time.sleep(0.2)
        # Newer samples are drawn more often, which evens out how often each is seen.
        positions = torch.rand(batch_size, device=self.tensors[0].device) ** 1.5
        indices = (self.written_count - 1 - (positions * min(self.written_count, self.capacity)).long()) % self.capacity
        return [tensor[indices] for tensor in self.tensors]


def start_sample_pool(options):
    cv2.setNumThreads(0)  # OpenCV's thread pool deadlocks in forked workers
    with limit_threads(1):
        stream = SampleStream(*load_training_images(options.data, options.hold_out))
    loader = DataLoader(stream, CHUNK_SIZE, num_workers=options.workers, multiprocessing_context="fork", in_order=False)
    return SamplePool(iter(loader), options.pool_size, options.device)


def add_pool_arguments(parser):
    parser.add_argument("--workers", type=int, default=15)
    parser.add_argument("--pool-size", type=int, default=112000)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--hold-out", action="store_true", help="leave some images out, to choose a design")
    parser.add_argument("--seed", type=int, default=0)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of real micrographs")
    parser.add_argument("start", type=Path, help="ONNX weights to start from")
    parser.add_argument("output", type=Path, help="the ONNX file to write")
    parser.add_argument("--seconds", type=float, default=540, help="wall time, loading and compilation included")
    parser.add_argument("--learning-rate", type=float, default=2e-3)
    parser.add_argument("--batch-size", type=int, default=128)
    add_pool_arguments(parser)
    return parser.parse_args()


def main():
    options = parse_arguments()
    deadline = time.time() + options.seconds
    torch.manual_seed(options.seed)
    pool = start_sample_pool(options)
    network = StructureNetwork()
    if options.device.type != "cpu":
        network.requires_grad_()  # the depthwise filters too
    load_weights(network, read_weights(options.start.read_bytes()))
    network.to(options.device, memory_format=torch.channels_last)
    groups = [
        {"params": [p for p in network.parameters() if (p.ndim > 1) == is_matrix], "weight_decay": 0.05 * is_matrix}
        for is_matrix in (True, False)
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    torch.backends.cudnn.benchmark = True

    @torch.compile(dynamic=False, disable=options.device.type == "cpu")
    def compute_batch_losses(image, *targets):
        with enable_autocast(options.device):
            maps, survey = network(image)
        return compute_losses(maps.float(), survey.float(), *targets)

    def save_network():
        checkpoint = StructureNetwork()
        checkpoint.load_state_dict(network.state_dict())
        options.output.write_bytes(export_onnx(checkpoint))

    augment = torch.compile(augment_batch, dynamic=False, disable=options.device.type == "cpu")
    loss_weights = torch.tensor(LOSS_WEIGHTS, device=options.device)
    mean_losses, step, start_time = torch.zeros_like(loss_weights), 0, time.time()
    while (now := time.time()) < deadline:
        start_time = now if step < 3 else start_time
        decay = 0.5 + 0.5 * math.cos(math.pi * (now - start_time) / (deadline - start_time))
        for group in optimiser.param_groups:
            group["lr"] = options.learning_rate * min(1, (step + 1) / 300) * decay
        losses = compute_batch_losses(*augment(*pool.draw_batch(options.batch_size), SIDE_PX))
        (losses @ loss_weights).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        mean_losses.lerp_(losses.detach(), max(0.01, 1 / (step + 1)))
        if step % 1000 == 2:
            losses_text = mean_losses.cpu().numpy().round(4)
            print(f"{deadline - now:.0f} s left, step {step}, {pool.written_count} samples", losses_text, flush=True)
        if step % 6000 == 5999:
            save_network()
        step += 1
    save_network()
    print(f"{step} steps, {pool.written_count} samples", mean_losses.cpu().numpy().round(4), flush=True)


if __name__ == "__main__":
    main()
