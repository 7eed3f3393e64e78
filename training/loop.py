"""What the trainers share: their options, a pool of examples, and batches of it."""

import argparse
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from bksvd_cli.frames import Samples
from bksvd_cli.parallel import granted_cpus, threads
from training.descent import descend
from training.drawing import Random
from training.layers import TorchLayers
from training.scenes import Photos, load_photos

Maker = Callable[[Random, Photos], Sequence[Samples]]
"""Makes one example: arrays of fixed shapes."""
Pool = Sequence[torch.Tensor]
"""For each of those arrays, all the examples' along a first axis."""
Loss = Callable[[TorchLayers, Pool, torch.Tensor], tuple[torch.Tensor, torch.Tensor]]
"""From the examples with some numbers, to the loss to lower and the one to show."""

WEIGHTS = Path(__file__).parent.parent / "bksvd_cli/model/networks"


def _options(
    name: str, continuing: dict[str, float], afresh: dict[str, float]
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(f"python -m training.{name}", description=f"Train the {name}.")
    parser.add_argument("photos", type=Path, help="a folder of clean JPEG or PNG photographs")
    parser.add_argument(
        "--afresh", action="store_true", help="start from nothing, with a longer schedule"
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
        return [np.load(path, mmap_mode="c") for path in kept]
    parts: list[Samples] = []
    work = partial(_example, make, options.photos, options.seed)
    work(0)  # Loads the photographs and the kernels once, for all the workers.
    with multiprocessing.Pool(options.jobs) as workers:
        for number, arrays in enumerate(workers.imap(work, range(options.examples), 4)):
            parts = parts or [np.empty((options.examples, *a.shape), a.dtype) for a in arrays]
            for part, array in zip(parts, arrays, strict=True):
                part[number] = array
    if options.pool:
        options.pool.mkdir(parents=True, exist_ok=True)
        for index, part in enumerate(parts):
            np.save(options.pool / f"{index}.npy", part)
    return parts


def train(
    name: str, make: Maker, loss_of: Loss, continuing: dict[str, float], afresh: dict[str, float]
) -> None:
    """`continuing` and `afresh` are the defaults of --examples, --steps, --batch and --rate."""
    options = _options(name, continuing, afresh)
    start = dict(np.load(options.start)) if options.start else {}
    arrays, device = _pool(make, options), "cuda" if torch.cuda.is_available() else "cpu"
    pool = [torch.from_numpy(arrays.pop(0)).to(device) for _ in range(len(arrays))]
    torch.set_num_threads(options.jobs)
    torch.manual_seed(options.seed)
    layers = TorchLayers(start, device)

    def losses() -> tuple[torch.Tensor, torch.Tensor]:
        return loss_of(layers, pool, torch.randint(len(pool[0]), (options.batch,), device=device))

    with torch.no_grad():
        losses()  # Makes any weights that are missing.
    descend(layers.weights, losses, options.steps, options.rate)
    layers.save(options.output)


def cropped(parts: Pool, chosen: torch.Tensor, share: float = 1.0) -> Iterator[torch.Tensor]:
    """Of each chosen example, a random square with this share of its side, turned at random.

    The parts are (examples, planes, side, side). The first is the coarsest, and the others are cut
    at the same place.
    """
    cells, shape = parts[0].shape[-1], (len(chosen), 1, 1)
    corners = torch.randint(cells - round(share * cells) + 1, (2, *shape), device=chosen.device)
    *mirrored, swapped = torch.rand(3, *shape, device=chosen.device) < 0.5
    for part in parts:
        line = torch.arange(round(share * part.shape[-1]), device=chosen.device)
        down, across = line[:, None].where(swapped, line), line.where(swapped, line[:, None])
        rows, columns = (
            corner * part.shape[-1] // cells + steps.where(flip, len(line) - 1 - steps)
            for corner, steps, flip in zip(corners, (down, across), mirrored, strict=True)
        )
        yield part[chosen.view(shape), :, rows, columns].permute(0, 3, 1, 2).float()
