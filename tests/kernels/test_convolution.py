"""The networks' layers, against sums over shifted copies."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bksvd_cli.model.networks import architectures, runtime
from bksvd_cli.model.networks.runtime import FeatureMap, Network, shipped
from bksvd_cli.parallel import threads
from tests.scenes.noisy import random

SIDES, CHANNELS = st.integers(1, 14), st.sampled_from([1, 3, 16, 24, 48, 100])
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def dense(planes, weights, bias, stride):
    size = weights.shape[-1]
    padded = np.pad(planes.astype(float), [(0, 0), *[(int(size > 2),) * 2] * 2])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))
    return np.einsum("cyxij,ocij->yxo", windows[:, ::stride, ::stride], weights) + bias


def layer(inputs, outputs, size):
    weights = random(1).normal(size=(outputs, inputs, size, size)) / np.sqrt(inputs) / size
    return weights.astype("f4"), random(2).normal(size=outputs).astype("f4")


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (1, 1), (2, 2), (3, 2), (4, 2)])
@seeded
@given(SIDES, SIDES, CHANNELS, CHANNELS, st.booleans())
def test_a_convolution(size, stride, height, width, inputs, outputs, residual):
    planes = random().normal(size=(inputs, stride * height, stride * width)).astype("f4")
    before = random(3).normal(size=(outputs, height, width)).astype("f4")
    weights, bias = layer(inputs, outputs, size)
    result = Network({"x.weight": weights, "x.bias": bias}).convolve(
        "x", FeatureMap.of([(planes, 1)]), outputs, size, stride=stride, rectify=not residual,
        onto=FeatureMap.of([(before, 1)]) if residual else None,
    )  # fmt: skip
    wanted = dense(planes, weights, bias, stride)
    wanted = wanted + np.moveaxis(before, 0, -1) if residual else wanted.clip(0)
    assert_allclose(result.pixels[..., :outputs], wanted, atol=2e-4)
    assert np.count_nonzero(result.room) == np.count_nonzero(result.pixels)


@pytest.mark.parametrize("size", [1, 2])
@seeded
@given(SIDES, SIDES, CHANNELS, CHANNELS)
def test_enlarging(size, height, width, inputs, outputs):
    planes = random().normal(size=(inputs, height, width)).astype("f4")
    weights, _ = layer(inputs, outputs, size)
    onto = FeatureMap.of([(np.ones((outputs, 2 * height, 2 * width), "f4"), 1)])
    Network({"x.weight": weights}).enlarge(
        "x", FeatureMap.of([(planes, 1)]), outputs, size, onto=onto
    )
    taps = np.broadcast_to(weights, (outputs, inputs, 2, 2))
    wanted = np.einsum("cyx,ocij->yixjo", planes, taps).reshape(2 * height, 2 * width, -1)
    assert_allclose(onto.pixels[..., :outputs], 1 + wanted, atol=1e-4)


def test_the_pixels_of_a_cell_become_channels():
    planes = random().normal(size=(3, 6, 10)).astype("f4")
    wanted = planes.reshape(3, 3, 2, 5, 2).transpose(1, 3, 0, 2, 4).reshape(3, 5, 12)
    assert_array_equal(FeatureMap.of([(planes, 2)]).pixels[..., :12], wanted)


def test_threads_change_no_byte(monkeypatch):
    monkeypatch.setattr(runtime, "SHARED_FROM", 1)
    clues, results = random().normal(size=(16, 36, 44)).astype("f4"), []
    for count in (1, 3):
        with threads(count):
            results.append(
                architectures.refiner(
                    shipped("refiner"),
                    FeatureMap.of([(clues, 1)]),
                    architectures.REFINER_OUTPUTS["refiner"],
                )
            )
    assert_array_equal(results[0].pixels, results[1].pixels)
