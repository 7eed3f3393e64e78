"""`output_spec.lossless_format` from a path, quick enough to name a whole archive's outputs."""

from contextlib import suppress
from pathlib import Path

from bksvd_cli.files.formats import HEAD_BYTES, JPEG, WEBP, Format, identify, lossless_for


def lossless_format_of(path: Path) -> Format | None:
    """None for a file that is lossless already, or that cannot be read (which shows later)."""
    with suppress(Exception):
        if not path.is_file():  # Looking into a pipe would use it up.
            return None
        with path.open("rb") as stream:
            format = identify(stream.read(HEAD_BYTES))
        if format is JPEG and (mode := _mode_of_plain_jpeg(path)):
            return lossless_for(cmyk=mode == "CMYK")
        if format in (JPEG, WEBP):
            from bksvd_cli.files.output_spec import lossless_format
            from bksvd_cli.files.reader import open_image

            with open_image(path) as picture:
                return lossless_format(picture) if picture.lossy else None
    return None


def _mode_of_plain_jpeg(path: Path) -> str | None:
    """The usual case, one lossy picture, told from the header alone and without loading NumPy."""
    from PIL.JpegImagePlugin import JpegImageFile

    with suppress(SyntaxError), JpegImageFile(path) as image:
        return image.mode if image.quantization and "mp" not in image.info else None
    return None
