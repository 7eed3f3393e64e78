"""The format that an input's output gets, from its path: quick enough to name a whole archive's."""

from contextlib import suppress
from pathlib import Path

from bksvd_cli.files.capabilities import Format
from bksvd_cli.files.formats import JPEG, format_in, lossless_for


def other_format_for(path: Path, *, lossless: bool) -> Format | None:
    """None where the file keeps its format, or cannot be read (which shows later).

    Args:
        lossless: the pixels that restoring leaves alone must stay as they are.
    """
    with suppress(Exception):
        if not path.is_file():  # Looking into a pipe would use it up.
            return None
        with path.open("rb") as stream:
            format = format_in(stream, path.name, quickly=True)
        if lossless and format is JPEG and (mode := _mode_of_plain_jpeg(path)):
            return lossless_for(cmyk=mode == "CMYK")
        if lossless and format.may_be_lossy:
            from bksvd_cli.files.output_spec import lossless_format
            from bksvd_cli.files.reader import open_image

            with open_image(path) as picture:
                return lossless_format(picture) if picture.lossy else format.written_as
        return format.written_as
    return None


def _mode_of_plain_jpeg(path: Path) -> str | None:
    """The usual case, one lossy picture, told from the header alone and without loading NumPy."""
    from PIL.JpegImagePlugin import JpegImageFile

    with suppress(SyntaxError), JpegImageFile(path) as image:
        return image.mode if image.quantization and "mp" not in image.info else None
    return None
