import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import binary_dilation, gaussian_filter
from skimage import data

from bksvd_cli.errors import FileError
from bksvd_cli.files.masks import read_mask
from bksvd_cli.files.reader import open_image
from tests.scenes.damaged import hole, scattered, scratches

SHAPE = (90, 120)
MASK = scratches(SHAPE) | hole(SHAPE, 61, 13, 17)
WHITE, BLACK, RED, CLEAR = (255, 255, 255), (0, 0, 0), (255, 0, 0), (0, 0, 0, 0)


def painted(ink, paper, mask=MASK):
    colours = np.array([paper, ink], np.uint8)
    return Image.fromarray(colours[mask.astype(int)])


def grey(values):
    return Image.fromarray(np.rint(255 * values).astype(np.uint8))


@pytest.fixture
def read(tmp_path):
    """Saves a mask, and reads it for a picture of SHAPE."""
    Image.new("L", SHAPE[::-1]).save(tmp_path / "picture.png")

    def save_and_read(mask, name="mask.png", fill=None, picture="picture.png", **options):
        if isinstance(mask, np.ndarray):
            tifffile.imwrite(tmp_path / name, mask, photometric="minisblack")
        else:
            mask.save(tmp_path / name, **options)
        with open_image(tmp_path / picture, name=picture) as opened:
            return read_mask(tmp_path / name, opened, fill=fill)

    return save_and_read


def lettering():
    sheet = Image.new("L", SHAPE[::-1])
    for top in range(0, SHAPE[0], 12):
        ImageDraw.Draw(sheet).text(
            (0, top), "Dense small print. " * 3, 255, ImageFont.load_default(11)
        )
    return sheet


TEXT = np.array(lettering()) > 100

SAVED = {
    "0 and 1": (painted(1, 0), "mask.png", {}),
    "0 and 255": (painted(255, 0), "mask.png", {}),
    "off black": (painted(240, 16), "mask.png", {}),
    "1 bit": (Image.fromarray(MASK), "mask.png", {}),
    "fax": (Image.fromarray(MASK), "mask.tif", {"compression": "group4"}),
    "16 bits": (Image.fromarray(MASK * np.uint16(65535)), "mask.png", {}),
    "255 in 16 bits": (Image.fromarray(MASK * np.uint16(255)), "mask.png", {}),
    "signed": (np.where(MASK, 32767, -32768).astype(np.int16), "mask.tif", {}),
    "float": (MASK.astype(np.float32), "mask.tif", {}),
    "equal pages": (np.array([MASK, MASK], np.uint8), "mask.tif", {}),
    "labels": ((MASK * (1 + np.arange(SHAPE[1]) // 3)).astype(np.uint16), "mask.tif", {}),
    "palette": (painted(WHITE, BLACK).quantize(2), "mask.png", {}),
    "GIF": (painted(WHITE, BLACK), "mask.gif", {}),
    "RGB": (painted(WHITE, BLACK), "mask.bmp", {}),
    "blue": (painted((0, 0, 255), BLACK), "mask.png", {}),
    "opaque RGBA": (painted(WHITE, BLACK).convert("RGBA"), "mask.png", {}),
    "JPEG": (painted(255, 0), "mask.jpg", {"quality": 95}),
    "poor JPEG": (painted(WHITE, BLACK), "mask.jpg", {"quality": 50}),
    "lossy WebP": (painted(WHITE, BLACK), "mask.webp", {}),
    "white on a layer": (painted((*WHITE, 255), CLEAR), "mask.png", {}),
    "black on a layer": (painted((*BLACK, 255), (*WHITE, 0)), "mask.png", {}),
    "faint red on a layer": (painted((*RED, 90), CLEAR), "mask.png", {}),
    "palette on a layer": (painted(0, 1).convert("P"), "mask.gif", {"transparency": 1}),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_mask(read, way):
    mask, name, options = SAVED[way]
    assert_array_equal(read(mask, name, **options), MASK)


@pytest.mark.parametrize("mask", [MASK, TEXT, scattered(SHAPE, 0.5)], ids=["lines", "text", "dots"])
def test_ringing_is_ignored_after_a_jpeg_was_saved_as_png(read, tmp_path, mask):
    assert_array_equal(read(painted(255, 0, mask), "mask.jpg"), mask)
    assert_array_equal(read(Image.open(tmp_path / "mask.jpg")), mask)


@pytest.mark.parametrize("blur", [0.5, 1, 4])
@pytest.mark.parametrize("form", ["white", "black", "layer"])
def test_a_soft_edge_is_filled_whole(read, blur, form):
    soft = grey(gaussian_filter(MASK.astype(float), blur))
    layer = Image.merge("LA", [Image.new("L", soft.size), soft])
    mask = {"white": soft, "black": soft.point(lambda value: 255 - value), "layer": layer}[form]
    assert_array_equal(read(mask, fill="black" if form == "black" else None), np.array(soft) > 0)


def test_colour_that_bled_in_a_jpeg_widens_the_mask_a_little(read):
    result = read(painted(RED, BLACK), "mask.jpg", quality=90)
    assert result[MASK].all()
    assert result.sum() <= binary_dilation(MASK, iterations=2).sum()


def test_smoothed_type_is_filled_whole(read):
    assert_array_equal(read(lettering()), np.array(lettering()) > 0)


def test_a_soft_edge_in_a_jpeg_is_filled_without_its_ringing(read):
    soft = gaussian_filter(MASK.astype(float), 2)
    result = read(grey(soft), "mask.jpg", quality=85)
    assert result[soft > 0.15].all()
    assert not result[~binary_dilation(soft > 0.02)].any()


@pytest.mark.parametrize(
    "mask", [MASK, TEXT, scattered(SHAPE, 0.03)], ids=["lines", "text", "dots"]
)
@pytest.mark.parametrize(("ink", "name"), [(BLACK, "m.png"), (BLACK, "m.jpg"), (RED, "m.png")])
def test_dark_on_white_is_refused_until_the_colour_is_named(read, mask, ink, name):
    with pytest.raises(FileError, match=r"looks inverted.*--fill black"):
        read(painted(ink, WHITE, mask), name)
    assert_array_equal(read(painted(ink, WHITE, mask), name, fill="black"), mask)
    assert_array_equal(read(painted(ink, WHITE, mask), name, fill="white"), ~mask)


@pytest.mark.parametrize("share", [0.5, 0.75, 0.9])
def test_scattered_loss_needs_no_flag(read, share):
    mask = scattered(SHAPE, share)
    assert_array_equal(read(painted(255, 0, mask)), mask)
    assert_array_equal(read(painted((*WHITE, 255), CLEAR, mask)), mask)


def test_a_picture_with_parts_erased_is_refused_until_they_are_named(read):
    erased = Image.fromarray(np.dstack([data.astronaut()[:90, :120], ~MASK * np.uint8(255)]))
    with pytest.raises(FileError, match="--fill black to fill its transparent part"):
        read(erased)
    assert_array_equal(read(erased, fill="black"), MASK)


def test_a_transparent_corner_of_an_ordinary_mask_is_kept(read):
    alpha = np.where(hole(SHAPE, 80, 110, 10), 0, 255).astype(np.uint8)
    tones = np.where(MASK | (alpha == 0), 255, 0).astype(np.uint8)
    assert_array_equal(read(Image.fromarray(np.dstack([tones, alpha]))), MASK)


@pytest.mark.parametrize(
    ("mask", "fill"),
    [(painted(0, 0), None), (painted(255, 255), "black"), (painted(CLEAR, CLEAR), None)],
)
def test_an_empty_mask_marks_nothing(read, mask, fill):
    assert not read(mask, fill=fill).any()


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (painted(255, 255), "covers every pixel"),
        (Image.new("L", (90, 120)), "mask is 90x120 but picture.png is 120x90"),
        (Image.fromarray(data.camera()[::4, ::4][:90, :120]), "as in a photograph"),
        (Image.fromarray(data.hubble_deep_field()[:90, :120]), "neither black nor white"),
        (grey(np.tile(np.linspace(0, 1, 120), (90, 1))), "neither black nor white"),
        (np.array([MASK, ~MASK], np.uint8), "2 pages that differ"),
        (np.where(MASK, np.nan, 0), "NaN"),
    ],
)
def test_a_mask_that_cannot_be_used_is_refused_with_its_cause(read, mask, cause):
    with pytest.raises(FileError, match=f"mask.(tif|png): .*{cause}"):
        read(mask, "mask.tif" if isinstance(mask, np.ndarray) else "mask.png")


def test_a_mask_drawn_on_the_upright_view_lands_where_it_was_drawn(read, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Shown turned clockwise.
    Image.new("L", SHAPE).save(tmp_path / "turned.jpg", exif=exif)
    assert_array_equal(read(painted(255, 0), picture="turned.jpg"), np.rot90(MASK))


def test_a_mask_has_the_limit_on_pixels_that_its_picture_has(tmp_path):
    tifffile.imwrite(tmp_path / "picture.tif", np.zeros(SHAPE, np.uint8))
    tifffile.imwrite(tmp_path / "mask.tif", np.uint8([MASK, MASK]), photometric="minisblack")
    with (
        open_image(tmp_path / "picture.tif", max_pixels=MASK.size) as picture,
        pytest.raises(FileError, match="--max-pixels"),
    ):
        read_mask(tmp_path / "mask.tif", picture)


@pytest.mark.parametrize("frames", [2, 3])
def test_a_page_for_each_frame_serves_all_channels_unless_they_are_as_many(tmp_path, frames):
    movie = np.zeros((frames, 2, *SHAPE), np.uint8)
    pages = np.array([np.roll(MASK, frame, axis=1) for frame in range(frames)])
    tifffile.imwrite(tmp_path / "movie.tif", movie, imagej=True, metadata={"axes": "TCYX"})
    tifffile.imwrite(tmp_path / "mask.tif", pages.astype(np.uint8), photometric="minisblack")
    with open_image(tmp_path / "movie.tif") as picture:
        if frames == 2:
            with pytest.raises(FileError, match="or 4 of one size"):
                read_mask(tmp_path / "mask.tif", picture)
        else:
            assert_array_equal(read_mask(tmp_path / "mask.tif", picture), pages.repeat(2, axis=0))
