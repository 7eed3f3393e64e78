"""Saved noise models, and their plots."""

import json

import numpy as np
import pytest

from bksvd_cli import estimate_noise
from bksvd_cli.errors import FileError
from bksvd_cli.files.figures.noise_plot import ROW_HEIGHT, WIDTH, draw_noise
from bksvd_cli.files.noise_models import is_noise_model, read_noise_models, write_noise_models
from tests.scenes.noisy import COLOUR, GREY, as_bytes, grainy, random, white

IMAGES = (grainy(COLOUR, 10), random().poisson(GREY), as_bytes(white(GREY, 30)), np.zeros((9, 9)))
MODELS = [estimate_noise(image) for image in IMAGES]


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.json"
    with path.open("wb") as stream:
        write_noise_models(stream, MODELS)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_models_come_back_exactly_however_the_text_was_saved(saved, encoding):
    saved.write_text(json.dumps(json.loads(saved.read_text()), indent=2), encoding, newline="\r\n")
    assert is_noise_model(saved)
    assert read_noise_models(saved) == MODELS


def test_a_newer_version_is_refused(saved):
    saved.write_text(saved.read_text().replace('"version": 2', '"version": 3'))
    assert is_noise_model(saved)
    with pytest.raises(FileError, match="version 3"):
        read_noise_models(saved)


@pytest.mark.parametrize("content", [b"", b"[1]", b"{}", b"\x89PNG\xff", b"[" * 100_000])
def test_other_files_are_refused(tmp_path, content):
    (path := tmp_path / "other").write_bytes(content)
    assert not is_noise_model(path)
    with pytest.raises(FileError, match="not a noise model"):
        read_noise_models(path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda group: group.pop("spectra"),
        lambda group: group["spectra"].pop(),
        lambda group: group["spectra"][0]["levels"].pop(),
        lambda group: group["spectra"][0].update(levels=[0] * 5),
        lambda group: group["spectra"][0].update(levels=[1e30] * 5),
        lambda group: group["channels"][0]["curve"].update(variances=[1e300]),
        lambda group: group["channels"][0]["curve"].update(variances=[1e-300]),
        lambda group: group.update(uneven=3),
        lambda group: group["channels"][0].update(sigma="3"),
        lambda group: group["channels"][0].update(mean=float("nan")),
        lambda group: group["channels"][0].update(curve=7),
        lambda group: group["channels"][0]["curve"].update(variances=[-1]),
        lambda group: group["channels"][0]["curve"].update(levels=[2, 1], variances=[1, 1]),
    ],
)
def test_a_damaged_model_is_refused(saved, damage):
    record = json.loads(saved.read_text())
    damage(record["series"][0]["groups"][0])
    saved.write_text(json.dumps(record))
    with pytest.raises(FileError, match="damaged"):
        read_noise_models(saved)


def test_the_plot_has_a_row_for_each_model_and_a_line_for_each_colour():
    plot = draw_noise(MODELS)
    assert plot.shape == (len(MODELS) * ROW_HEIGHT, WIDTH, 3)
    coloured = np.ptp(plot, axis=2) > 100
    assert set(plot[:ROW_HEIGHT][coloured[:ROW_HEIGHT]].argmax(axis=1)) == {0, 1, 2}
    assert not coloured[ROW_HEIGHT:].any()
