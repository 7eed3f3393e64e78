"""What both trainers share: their options, a pool of examples, and the descent."""

import argparse
import multiprocessing
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from bksvd_cli.frames import Samples
from bksvd_cli.parallel import granted_cpus, threads
from training.drawing import Random
from training.layers import TorchLayers
from training.scenes import Photos, load_photos

Maker = Callable[[Random, Photos], Sequence[Samples]]
"""Makes one example: arrays of fixed shapes."""
Loss = Callable[[TorchLayers, Sequence[Samples], Random], tuple[torch.Tensor, torch.Tensor]]
"""From a batch of examples to the loss to lower, and the one to show."""

WEIGHTS = Path(__file__).parent.parent / "bksvd_cli/model/networks"
WARM_UP = 100  # Steps.
REPORTS = 10


def _options(
    name: str, continuing: dict[str, float], afresh: dict[str, float]
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(f"python -m training.{name}", description=f"Train the {name}.")
    parser.add_argument("photos", type=Path, help="a folder of clean JPEG or PNG photographs")
    parser.add_argument(
        "--afresh", action="store_true", help="start from nothing; needs a GPU's speed"
    )
    parser.add_argument("--start", type=Path, default=WEIGHTS / f"{name}.npz")
    parser.add_argument("--output", type=Path, default=WEIGHTS / f"{name}.npz")
    parser.add_argument(
        "--pool", type=Path, help="a folder that keeps the examples for another run"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=granted_cpus())
    for option, default in continuing.items():
        parser.add_argument(f"--{option}", type=type(default), default=default)
    if parser.parse_args().afresh:
        parser.set_defaults(start=None, **afresh)
    return parser.parse_args()


_photos = cache(load_photos)


def _example(make: Maker, folder: Path, seed: int, number: int) -> Sequence[Samples]:
    with threads(1):
        return make(np.random.default_rng([seed, number]), _photos(folder))


def _pool(make: Maker, options: argparse.Namespace) -> list[Samples]:
    if options.pool and (kept := sorted(options.pool.glob("*.npy"))):
        return [np.load(path, mmap_mode="r") for path in kept]
    parts: list[Samples] = []
    work = partial(_example, make, options.photos, options.seed)
    with multiprocessing.Pool(options.jobs) as workers:
        for number, arrays in enumerate(workers.imap(work, range(options.examples), 8)):
            parts = parts or [np.empty((options.examples, *a.shape), a.dtype) for a in arrays]
            for part, array in zip(parts, arrays, strict=True):
                part[number] = array
    if options.pool:
        options.pool.mkdir(parents=True, exist_ok=True)
        for index, part in enumerate(parts):
            np.save(options.pool / f"{index}.npy", part)
    return parts


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """With all singular values near 1, by Muon's Newton-Schulz iteration (Jordan et al., 2024)."""
    x = (matrix / (matrix.norm() + 1e-12)).bfloat16()
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x.float()


def train(
    name: str,
    make: Maker,
    loss_of: Loss,
    continuing: dict[str, float],
    afresh: dict[str, float],
    adapt: Callable[[dict[str, Samples]], dict[str, Samples]] = dict,
) -> None:
    """Muon on the inner convolutions and Adam on the rest, at a rate that falls to nothing.

    `continuing` and `afresh` are the defaults of --examples, --steps, --batch and --rate. `adapt`
    changes the weights of --start.
    """
    options = _options(name, continuing, afresh)
    pool, random = _pool(make, options), np.random.default_rng(options.seed)
    torch.set_num_threads(options.jobs)
    torch.manual_seed(options.seed)
    layers = TorchLayers(
        adapt(dict(np.load(options.start))) if options.start else {},
        "cuda" if torch.cuda.is_available() else "cpu",
    )

    def losses() -> tuple[torch.Tensor, torch.Tensor]:
        chosen = random.integers(len(pool[0]), size=options.batch)
        return loss_of(layers, [part[chosen] for part in pool], random)

    losses()  # Makes any weights that are missing.
    inner = {
        n: w for n, w in layers.weights.items() if w.ndim == 4 and not n.startswith(("last", "up"))
    }
    momenta = {n: torch.zeros_like(w).flatten(1) for n, w in inner.items()}
    adam = torch.optim.Adam(
        [w for n, w in layers.weights.items() if n not in inner], betas=(0.9, 0.99)
    )
    shown = []
    for step in range(1, options.steps + 1):
        rate = options.rate * min(step / WARM_UP, 1 - step / (options.steps + 1))
        loss, figure = losses()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(layers.weights.values(), 1.0)
        adam.param_groups[0]["lr"] = rate
        adam.step()
        with torch.no_grad():
            for key, weight in inner.items():
                assert weight.grad is not None
                gradient = weight.grad.flatten(1)
                update = _orthogonalised(gradient.lerp(momenta[key].lerp_(gradient, 0.05), 0.95))
                weight -= update.view(weight.shape) * (0.2 * rate * max(update.shape) ** 0.5)
        for weight in layers.weights.values():
            weight.grad = None
        shown.append(figure.item())
        if len(shown) * REPORTS >= options.steps:
            print(f"step {step}: loss {np.mean(shown):.4f}", flush=True)
            shown = []
    layers.save(options.output)


def turned(array: Samples, turn: int) -> Samples:
    """One of the eight rotations and reflections of the last two axes."""
    array = array[..., :: 1 - 2 * (turn & 1), :: 1 - (turn & 2)]
    return array.swapaxes(-1, -2) if turn & 4 else array


def as_tensor(array: Samples, device: str) -> torch.Tensor:
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor.to(device, torch.float32, memory_format=torch.channels_last)
