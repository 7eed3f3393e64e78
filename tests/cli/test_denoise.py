"""`bksvd denoise` on one file: pipes, the stamp, replacing files, and failures."""

import os
import resource
import signal

import numpy as np
import pytest
import tifffile
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from bksvd_cli import __version__, denoise
from bksvd_cli.files.reader import read_stamp
from tests.commands import bksvd, finish, load, noisy, on_terminal, rms, save, scene, start, tree


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("denoise")
    save(folder / "a.png", noisy())
    save(folder / "clean.png", scene())
    outcome = bksvd("denoise", "a.png", "--json", "--reference", "clean.png", cwd=folder, status=0)
    return folder, outcome


def test_the_command_writes_what_python_returns(first_run):
    folder, _ = first_run
    before, after = load(folder / "a.png"), load(folder / "a.denoised.png")
    assert rms(after, scene()) < rms(before, scene()) / 3
    np.testing.assert_array_equal(after, np.rint(denoise(before)).clip(0, 255))
    assert sorted(tree(folder)) == ["a.denoised.png", "a.png", "clean.png"]


def test_the_report_and_the_closing_line(first_run):
    folder, outcome = first_run
    [report] = outcome.reports
    expected = {"input": "a.png", "output": "a.denoised.png", "status": "done", "warnings": []}
    assert expected.items() <= report.items() and "error" not in report
    assert report["sigma"] == pytest.approx(12, rel=0.15) and report["seconds"] > 0
    pair = load(folder / "clean.png"), load(folder / "a.denoised.png")
    assert report["psnr"] == pytest.approx(peak_signal_noise_ratio(*pair))
    assert report["ssim"] == pytest.approx(structural_similarity(*pair))
    assert "\x1b" not in outcome.stderr
    assert outcome.stderr.splitlines()[-1].startswith("a.png -> a.denoised.png: noise ")


def test_a_pipe_on_one_cpu_gives_the_same_stamped_bytes(first_run):
    folder, _ = first_run
    source = (folder / "a.png").read_bytes()
    piped = bksvd("denoise", "-q", "-j", 1, "--quality", "balanced", stdin=source, status=0)
    assert piped.data == (folder / "a.denoised.png").read_bytes() and piped.stderr == ""
    stamp = read_stamp(folder / "a.denoised.png")
    assert stamp.startswith(f"bksvd {__version__} denoise ") and "quality=balanced" in stamp


def test_a_closed_pipe_ends_quietly(first_run):
    process = start("denoise", "a.png", "-o", "-", cwd=first_run[0])
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 141)


def small_files_only():
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))


@pytest.mark.parametrize(
    ("arguments", "options", "complaint"),
    [
        ("missing.png -o out/", {}, "missing.png: "),
        ("a.png -o nowhere/x.png", {}, "nowhere/x.png: there is no folder nowhere"),
        ("a.png --max-pixels 100", {}, "--max-pixels"),
        ("a.png --crop 50,0,10,10", {}, "does not lie inside the 56x48 picture"),
        ("a.png -o x.png", {"preexec_fn": small_files_only}, "x.png: cannot be written"),
    ],
)
def test_a_failure_gets_one_line_and_leaves_nothing(first_run, arguments, options, complaint):
    folder, _ = first_run
    before = sorted(folder.iterdir())
    outcome = bksvd("denoise", *arguments.split(), "--json", cwd=folder, status=1, **options)
    [report] = outcome.reports
    assert report["status"] == "failed" and complaint in report["error"]
    assert outcome.stderr == f"error: {report['error']}\n"
    assert sorted(folder.iterdir()) == before


def test_a_named_pipe_is_written_to_and_not_replaced(first_run, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    process = start("denoise", "a.png", "-o", pipe, cwd=first_run[0])
    assert pipe.read_bytes() == (first_run[0] / "a.denoised.png").read_bytes()
    assert finish(process).status == 0 and pipe.is_fifo()


def test_few_counts_are_written_as_float_or_refused(tmp_path):
    light = scene(128, 128) / 150
    counts = np.random.default_rng(0).poisson(light).astype(np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", counts)
    save(tmp_path / "b.png", counts)
    arguments = "a.tif", "b.png", "-o", "out", "--json", "--quality", "fast"
    as_tiff, as_png = bksvd("denoise", *arguments, cwd=tmp_path, status=1).reports
    result = tifffile.imread(tmp_path / "out" / "a.tif")
    assert result.dtype == np.float32 and rms(result, light) < rms(counts, light) / 3
    assert "Written as float" in as_tiff["warnings"][0]
    assert "--format tif" in as_png["error"] and not (tmp_path / "out" / "b.png").exists()


def test_hot_pixels_are_counted_and_the_format_converted(tmp_path):
    pixels = noisy(sigma=3, shape=(96, 96))
    pixels[5, 5] = pixels[60, 80] = pixels[90, 10] = 255
    save(tmp_path / "a.png", pixels)
    arguments = "a.png", "--hot-pixels", "--format", "tif", "--depth", 16, "--json"
    outcome = bksvd("denoise", *arguments, cwd=tmp_path, status=0)
    assert outcome.reports[0]["hot_pixels"] == 3 and "3 hot pixels" in outcome.stderr
    assert rms(tifffile.imread(tmp_path / "a.denoised.tif") / 257, scene(96, 96)) < 1.5


def test_a_terminal_shows_bars_and_names_as_they_are(tmp_path):
    for name in ("[red]a.png", "b\x1b[31m.png"):
        save(tmp_path / "in" / name, noisy())
    status, screen = on_terminal("denoise", "in", "-o", "out", cwd=tmp_path)
    assert status == 0 and "of 2 files" in screen and "━" in screen
    assert "in/[red]a.png -> out/[red]a.png" in screen and r"in/b\x1b[31m.png" in screen
    assert screen.rindex("\x1b[?25h") > screen.rindex("\x1b[?25l")  # The cursor is back.


def test_a_cold_start_says_so_and_can_be_interrupted(tmp_path):
    save(tmp_path / "a.png", noisy())
    process = start("denoise", "a.png", cwd=tmp_path, env={"NUMBA_CACHE_DIR": tmp_path / "cache"})
    assert process.stderr.readline().startswith(b"Compiling")
    assert list(tmp_path.glob(".bksvd-*.part"))
    process.send_signal(signal.SIGINT)
    outcome = finish(process)
    assert (outcome.status, outcome.stderr) == (130, "Interrupted.\n")
    assert {path.name for path in tmp_path.iterdir()} <= {"a.png", "cache"}


def test_a_closed_standard_error_does_not_stop_the_work(tmp_path):
    save(tmp_path / "a.png", noisy())
    bksvd("denoise", "a.png", cwd=tmp_path, preexec_fn=lambda: os.close(2), status=0)
    assert rms(load(tmp_path / "a.denoised.png"), scene()) < 6
