"""Muon on the inner convolutions and Adam on the rest, at a rate that falls to nothing."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import torch

WARM_UP = 100  # Steps.
REHEARSALS = 3  # Steps before a GPU records one, so that all its buffers exist.
REPORTS = 10
MOMENTUM, DECAY = 0.95, 0.03

Losses = Callable[[], tuple[torch.Tensor, torch.Tensor]]
"""On a new batch: the loss to lower, and the one to show."""


def _orthogonalised(matrices: torch.Tensor) -> torch.Tensor:
    """With all singular values near 1, by Muon's Newton-Schulz iteration (Jordan et al., 2024)."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if x.is_cuda else x  # Most processors only emulate it.
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()


class _Muon:
    """For weights of one shape."""

    def __init__(self, weights: list[torch.Tensor]) -> None:
        self._weights = weights
        self._momenta = torch.zeros_like(torch.stack(weights).flatten(2))

    @torch.no_grad()
    def step(self, rate: torch.Tensor) -> None:
        gradients = torch.stack([weight.grad for weight in self._weights]).flatten(2)
        self._momenta.lerp_(gradients, 1 - MOMENTUM)
        updates = _orthogonalised(gradients.lerp(self._momenta, MOMENTUM))
        updates *= 0.2 * rate * max(updates.shape[1:]) ** 0.5  # As large as Adam's.
        kept = 1 - DECAY * rate
        for weight, update in zip(self._weights, updates, strict=True):
            weight.mul_(kept).sub_(update.view(weight.shape))


def _recorded(step: Callable[[], None]) -> Callable[[], None]:
    """As a CUDA graph. These networks are so small that launching kernels would take longest."""
    torch.backends.cudnn.benchmark = True
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        for _ in range(REHEARSALS):
            step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        step()
    return graph.replay


def descend(weights: Mapping[str, torch.Tensor], losses: Losses, steps: int, peak: float) -> None:
    """Change the `weights` in place. `peak` is the highest rate."""
    by_shape, others = defaultdict[torch.Size, list[torch.Tensor]](list), list[torch.Tensor]()
    for name, weight in weights.items():
        inner = weight.ndim == 4 and not name.startswith(("last", "up"))
        (by_shape[weight.shape] if inner else others).append(weight)
    on_gpu, muons = others[0].is_cuda, list(map(_Muon, by_shape.values()))
    rate, shown = (others[0].new_zeros(()) for _ in range(2))
    adam = torch.optim.Adam(others, rate, betas=(0.9, 0.99), capturable=on_gpu, fused=on_gpu)

    def step() -> None:
        for weight in weights.values():
            weight.grad = None
        loss, figure = losses()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        adam.step()
        for muon in muons:
            muon.step(rate)
        shown.add_(figure.detach())

    run, every = _recorded(step) if on_gpu else step, max(steps // REPORTS, 1)
    shown.zero_()
    for done in range(1, steps + 1):
        rate.fill_(peak * min(done / WARM_UP, 1 - done / (steps + 1)))
        run()
        if done % every == 0:
            print(f"step {done}: loss {shown.item() / every:.4f}", flush=True)
            shown.zero_()
