"""What the readers of microscopes' own formats share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product

from bksvd_cli.files.planes import Layout, Plane, Raster
from bksvd_cli.frames import Samples


def planes_along(
    sizes: Mapping[str, int],
    layout: Layout,
    frame: Callable[[dict[str, int]], Samples],
    names: Sequence[str],
    scene: int,
) -> Iterator[Plane]:
    """One for each place along the axes, of which C runs over the channels with these names."""

    def decode(position: dict[str, int]) -> Raster:
        return Raster.split(frame(position).astype(layout.dtype, copy=False), layout)

    for indices in product(*map(range, sizes.values())):
        position = dict(zip(sizes, indices, strict=True))
        yield plane_at(list(position.items()), layout, partial(decode, position), names, scene)


def plane_at(
    position: Sequence[tuple[str, int]],
    layout: Layout,
    decode: Callable[[], Raster],
    names: Sequence[str],
    scene: int,
) -> Plane:
    channel = dict(position).get("C", 0)
    return Plane(
        layout,
        decode,
        channel,
        place=tuple((axis, index) for axis, index in position if axis != "C"),
        names=tuple(filter(None, names[channel : channel + 1])) if layout.channels == 1 else (),
        scene=scene,
    )
