"""The package's networks in PyTorch."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from bksvd_cli.frames import Samples

# A residual branch and the output start small, so that the first steps are sound.
FIRST_SCALES = {".b": 0.2, "last": 0.05}
UNBIASED = (".b", "down", "up")


class TorchLayers:
    """`Layers` whose weights are made on first use, unless `start` has them."""

    def __init__(self, start: Mapping[str, Samples], device: str = "cpu") -> None:
        self.device = device
        self.weights: dict[str, torch.Tensor] = {}
        for name, array in start.items():
            self._adopt(name, torch.from_numpy(array))

    def in_bfloat16(self) -> torch.autocast:
        """Where the hardware has it. Other processors would take ten times as long."""
        native = self.device == "cuda" or torch.ops.mkldnn._is_mkldnn_bf16_supported()
        return torch.autocast(self.device, torch.bfloat16, native, cache_enabled=False)

    def save(self, path: Path) -> None:
        arrays = {
            name: w.detach().half().contiguous().cpu().numpy() for name, w in self.weights.items()
        }
        np.savez(path, allow_pickle=False, **arrays)

    def _adopt(self, name: str, values: torch.Tensor) -> None:
        layout = torch.channels_last if values.ndim == 4 else torch.contiguous_format
        self.weights[name] = values.to(
            self.device, torch.float32, memory_format=layout
        ).requires_grad_()

    def _layer(
        self, name: str, source: torch.Tensor, width: int, size: int
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        if f"{name}.weight" not in self.weights:
            fresh = torch.nn.Conv2d(source.shape[1], width, size).weight.detach()
            scale = next((s for part, s in FIRST_SCALES.items() if part in name), 1.0)
            self._adopt(f"{name}.weight", fresh * scale)
            if not any(part in name for part in UNBIASED):
                self._adopt(f"{name}.bias", torch.zeros(width))
        return self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")

    def convolve(
        self,
        name: str,
        source: torch.Tensor,
        width: int,
        size: int = 3,
        *,
        stride: int = 1,
        rectify: bool = False,
        onto: torch.Tensor | None = None,
    ) -> torch.Tensor:
        weight, bias = self._layer(name, source, width, size)
        result = functional.conv2d(source, weight, bias, stride, int(size > 2))
        result = result.relu() if rectify else result
        return result if onto is None else onto + result

    def enlarge(
        self, name: str, source: torch.Tensor, width: int, size: int, *, onto: torch.Tensor
    ) -> torch.Tensor:
        weight, _ = self._layer(name, source, width, size)
        return onto + functional.conv_transpose2d(
            source, weight.expand(-1, -1, 2, 2).transpose(0, 1), stride=2
        )
