"""The training loop that every network goes through."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from nital.progress import track_progress

type Batch = Sequence[np.ndarray]
_TRUNK_RATE = 0.4  # the trunk starts trained, the rest does not


def fit_network(
    network: nn.Module,
    next_batch: Callable[[], Batch | Sequence[Tensor]],
    compute_loss: Callable[..., Tensor],
    steps: int,
    rate: float = 2e-3,
    after_step: Callable[[int, float], None] | None = None,
) -> None:
    """AdamW with warm-up and cosine decay, on a GPU if there is one, ending on a running average of the weights.

    A batch is images, (n, rows, columns, channels), then targets; `compute_loss` takes the outputs, then the targets.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu")
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    named = list(network.named_parameters())
    groups = [
        {"params": [weight for name, weight in named if name.startswith("trunk") == in_trunk], "lr": group_rate}
        for in_trunk, group_rate in ((True, rate * _TRUNK_RATE), (False, rate))
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.02, betas=(0.9, 0.98), fused=True)
    warm_up = min(100, steps / 10)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min(1, (step + 1) / warm_up) * (0.51 + 0.49 * math.cos(math.pi * step / steps))
    )
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(max(0, 1 - 10 / steps)))
    for step in track_progress(range(steps), "Training the network"):
        images, *targets = (torch.as_tensor(part, device=device) for part in next_batch())
        with enable_autocast(device):
            outputs = network(images.permute(0, 3, 1, 2))
        loss = compute_loss(*(output.float() for output in outputs), *targets)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimiser.step()
        schedule.step()
        if step % 4 == 3 or step == steps - 1:
            average.update_parameters(network)
        if after_step:
            after_step(step, loss.item())
    network.load_state_dict(average.module.state_dict())
    network.cpu().eval()


def enable_autocast(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it. Elsewhere it is emulated, and many times slower than float32."""
    native = torch.cuda.is_bf16_supported() if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def stack_samples(samples: Sequence[Batch]) -> Batch:
    return [np.stack(parts) for parts in zip(*samples, strict=True)]
