"""`bksvd estimate-noise`, and the reuse of its models."""

import pytest

from tests.commands import bksvd, load, noisy, on_terminal, save, tree

LEVELS = {"in/a\tb.png": 5, "in/sub/[c].png": 15}


@pytest.fixture
def folder(tmp_path):
    for name, sigma in LEVELS.items():
        save(tmp_path / name, noisy(shape=(128, 128), sigma=sigma))
    return tmp_path


def test_a_script_gets_sigma_and_path_and_models_that_denoise_accepts(folder):
    arguments = "in", "-r", "-o", "models", "--plot", "models"
    outcome = bksvd("estimate-noise", *arguments, cwd=folder, status=0)
    sigmas, paths = zip(*(line.split("\t") for line in outcome.stdout.splitlines()), strict=True)
    assert paths == (r"in/a\tb.png", "in/sub/[c].png")
    assert list(map(float, sigmas)) == pytest.approx([5, 15], rel=0.08)
    assert "white" in outcome.stderr.lower()
    assert sorted(tree(folder / "models")) == [
        *("a\tb.json", "a\tb.plot.png", "sub/[c].json", "sub/[c].plot.png")
    ]
    assert load(folder / "models/sub/[c].plot.png").std() > 0

    arguments = "in", "-r", "-o", "out", "--noise-model", "models/sub/[c].json", "--json"
    reports = bksvd("denoise", *arguments, cwd=folder, status=0).reports
    assert [report["sigma"] for report in reports] == pytest.approx([float(sigmas[1])] * 2, 1e-4)


def test_json_and_the_rule_on_replacing(folder):
    (folder / "mine.json").write_text("{}")
    arguments = "estimate-noise", "in/sub/[c].png", "-o", "mine.json", "--json"
    [refused] = bksvd(*arguments, cwd=folder, status=1).reports
    assert "--overwrite" in refused["error"] and (folder / "mine.json").read_text() == "{}"
    bksvd(*arguments, "--overwrite", cwd=folder, status=0)
    [report] = bksvd(*arguments, cwd=folder, status=0).reports  # Now the file has a record.
    assert report["channel_sigmas"] == pytest.approx([report["sigma"]])


def test_a_terminal_gets_a_table(folder):
    status, screen = on_terminal("estimate-noise", "in/sub", cwd=folder)
    assert status == 0 and "Sigma" in screen and "│ in/sub/[c].png" in screen


def test_a_rerun_prints_the_levels_again(folder):
    first, again = (
        bksvd("estimate-noise", "in", "-r", "-o", "models", cwd=folder, status=0) for _ in range(2)
    )
    assert "2 skipped" in again.stderr and again.stdout == first.stdout


def test_a_model_is_found_beside_its_image_and_its_map(folder):
    bksvd("estimate-noise", "in/sub", "-o", "in/sub", cwd=folder, status=0)
    bksvd("estimate-noise", "in/sub", "--map", "in/sub", cwd=folder, status=0)
    words = "denoise", "in/sub/[c].png", "-o", "out.png", "--json"
    for option in ("--noise-model", "--noise-map"):
        [report] = bksvd(*words, option, "in/sub", cwd=folder, status=0).reports
        assert report["sigma"] == pytest.approx(15, rel=0.08)


def test_an_image_is_never_taken_for_its_own_noise_map(folder):
    words = "denoise", "in/sub/[c].png", "--noise-map", "in/sub"
    assert "has no noise-map named [c]" in bksvd(*words, cwd=folder, status=1).stderr
