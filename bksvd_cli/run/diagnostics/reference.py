"""--reference: PSNR and SSIM of the result, rounded as it is written."""

from collections.abc import Sequence
from operator import attrgetter

from bksvd_cli.errors import FileError
from bksvd_cli.files import depths
from bksvd_cli.files.conversion import to_type
from bksvd_cli.files.reader import ImageFile
from bksvd_cli.frames import LazyArray
from bksvd_cli.model.fidelity import Fidelity
from bksvd_cli.reports import Result
from bksvd_cli.run.diagnostics.gathering import Gatherer, frame_in
from bksvd_cli.run.diagnostics.steps import Step

EIGHT_BIT_WHITE = 255  # The scale on which papers keep their floats.


def _size(picture: ImageFile) -> str:
    height, width = picture.upright_shape
    channels = picture.planes[0].layout.channels
    return f"{width}x{height} with {channels} channel(s) in {len(picture.planes)} plane(s)"


def _structure(picture: ImageFile) -> list[object]:
    """What two files must share to be compared frame by frame."""
    layouts = [(sorted(plane.layout.shape), plane.layout.channels) for plane in picture.planes]
    return [picture.upright_shape, layouts]


def _black_and_white(picture: ImageFile, other: ImageFile) -> tuple[float, float]:
    """By the type; for floats 0 to 1 or the other file's range if they fit, else their own."""
    layout, others = picture.planes[0].layout, other.planes[0].layout
    if depths.has_white(layout):
        return 0, layout.white
    white = others.white if depths.has_white(others) else EIGHT_BIT_WHITE
    return depths.black_and_white(layout, white, *depths.value_range(picture))


class ReferenceCheck:
    def __init__(self, picture: ImageFile, reference: ImageFile, gatherer: Gatherer) -> None:
        # A reference that does not part its channels has its planes in the picture's order.
        ordered = len(reference.series) == 1 or reference.planes_of == picture.planes_of
        if _structure(reference) != _structure(picture) or not ordered:
            cause = f"it is {_size(reference)}, but {picture.name} is {_size(picture)}"
            raise FileError(reference.name, cause, "Give --reference the clean twin of the input")
        reference.begin_reading()
        self._reference, self._gatherer = reference, gatherer
        self.files: Sequence[ImageFile] = [reference]
        black, white = _black_and_white(reference, picture)
        self._peak = white - black
        # A 16-bit or 0-to-1 input can be held against an 8-bit reference, and the reverse.
        self._gain = 1.0
        layouts = picture.planes[0].layout, reference.planes[0].layout
        if any(map(depths.has_white, layouts)):
            ours = _black_and_white(picture, reference)
            nominal = {(0, 1), *((0, layout.white) for layout in layouts)}
            if {ours, (black, white)} <= nominal:
                self._gain = white / ours[1]
        self._fidelity = Fidelity(self._peak)

    def add(self, step: Step) -> None:
        conversion, values = step.spec.conversions[0], step.after.pixels
        if conversion.target.dtype == conversion.source.dtype:
            values = to_type(values, conversion.source)
        if (result := self._gatherer.add(step, values)) is None:
            return
        if self._gain != 1:
            result = LazyArray.of(lambda part: part * self._gain, result)
        self._fidelity.add(result, frame_in(self._reference, step, attrgetter("pixels")))

    def report(self, result: Result) -> None:
        psnr, ssim = self._fidelity.psnr, self._fidelity.ssim
        result.figures.update(psnr=psnr, ssim=ssim, peak=self._peak)
        scale = "" if self._peak == EIGHT_BIT_WHITE else f" for a peak of {self._peak:g}"
        result.notes.append(f"PSNR {psnr:.2f} dB, SSIM {ssim:.4f}{scale}")
