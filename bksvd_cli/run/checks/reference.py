"""--reference: PSNR and SSIM of the result, rounded as it is written."""

from bksvd_cli.errors import FileError
from bksvd_cli.files import depths
from bksvd_cli.files.pictures import Picture
from bksvd_cli.files.plans import Plan
from bksvd_cli.files.samples import to_type
from bksvd_cli.model.fidelity import Fidelity
from bksvd_cli.reports import Findings
from bksvd_cli.run.checks.steps import Step
from bksvd_cli.run.delivery import Delivery

EIGHT_BIT_WHITE = 255  # The scale on which papers keep their floats.


def _size(picture: Picture) -> str:
    height, width = picture.upright_shape
    channels = picture.planes[0].layout.channels
    return f"{width}x{height} with {channels} channel(s) in {len(picture.planes)} plane(s)"


def _structure(picture: Picture) -> list[tuple[object, ...]]:
    """What two files must share to be compared frame by frame."""
    return [
        (sorted(plane.layout.shape), plane.layout.channels, members, picture.upright_shape)
        for plane, members in zip(picture.planes, picture.members, strict=True)
    ]


def _black_and_white(picture: Picture, other: Picture) -> tuple[float, float]:
    """By the type; for floats 0 to 1 or the other file's range if they fit, else their own."""
    layout, others = picture.planes[0].layout, other.planes[0].layout
    if depths.has_white(layout):
        return 0, layout.white
    white = others.white if depths.has_white(others) else EIGHT_BIT_WHITE
    return depths.black_and_white(layout, white, *depths.value_range(picture))


class ReferenceCheck:
    def __init__(self, picture: Picture, reference: Picture) -> None:
        if _structure(reference) != _structure(picture):
            cause = f"it is {_size(reference)}, but {picture.name} is {_size(picture)}"
            raise FileError(reference.name, cause, "Give --reference the clean twin of the input")
        self._reference = reference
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
        picture, conversion = step.plan.picture, step.plan.conversions[0]
        truth = self._reference.series[step.series].frames[step.frame].pixels
        truth = picture.to_stored(self._reference.to_upright(truth))
        if region := step.plan.region(step.series):
            truth = truth[region.slices]
        result = step.after.pixels
        if conversion.target.dtype == conversion.source.dtype:
            result = to_type(result, conversion.source)
        self._fidelity.add(result if self._gain == 1 else result * self._gain, truth)

    def conclude(self, plan: Plan, stamp: str, delivery: Delivery, findings: Findings) -> None:
        psnr, ssim = self._fidelity.psnr, self._fidelity.ssim
        findings.figures.update(psnr=psnr, ssim=ssim, peak=self._peak)
        findings.notes.append(f"PSNR {psnr:.2f} dB, SSIM {ssim:.4f}")
