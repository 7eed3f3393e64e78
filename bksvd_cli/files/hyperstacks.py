"""Any file's planes as OME has them: images whose planes lie along time, channel and depth."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bksvd_cli.files.metadata import FieldOfView
from bksvd_cli.files.planes import Layout, Output, Plane


class Hyperstack(NamedTuple):
    """The planes of one scene that have one layout.

    Attributes:
        sizes: how many planes lie along T, C and Z.
        positions: of each plane, along the same.
        names: for each channel, those of its samples.
    """

    scene: FieldOfView
    layout: Layout
    sizes: tuple[int, ...]
    positions: dict[int, tuple[int, ...]]
    names: list[tuple[str, ...]]


def hyperstacks(output: Output) -> list[Hyperstack]:
    planes, scenes = output.source.planes, output.metadata.scenes
    members: dict[tuple[int, Layout], dict[object, list[int]]] = defaultdict(dict)
    for index, (plane, layout) in enumerate(zip(planes, output.layouts, strict=True)):
        members[plane.scene, layout].setdefault(plane.channel, []).append(index)
    stacks = []
    for (number, layout), by_channel in members.items():
        scene = scenes[number] if number < len(scenes) else FieldOfView()
        # Channels that differ in their other axes are images of their own.
        alike = defaultdict(list)
        for indices in by_channel.values():
            indices.sort(key=lambda index: planes[index].place)
            alike[_grid([planes[index] for index in indices])].append(indices)
        for grid, channels in alike.items():
            positions: dict[int, tuple[int, ...]] = {
                index: (t, c, z)
                for c, indices in enumerate(channels)
                for index, (t, z) in zip(indices, grid, strict=True)
            }
            sizes = tuple(max(along) + 1 for along in zip(*positions.values(), strict=True))
            names = [planes[indices[0]].names for indices in channels]
            stacks.append(Hyperstack(scene, layout, sizes, positions, names))
    return stacks


def _grid(planes: Sequence[Plane]) -> tuple[tuple[int, int], ...]:
    """The time and depth of each plane. Other axes count as depth, or as time beside a true one."""
    has_depth = any(axis == "Z" for axis, _ in planes[0].place)
    keys = []
    for plane in planes:
        in_time = [at for axis, at in plane.place if axis == "T" or (has_depth and axis != "Z")]
        in_depth = [at for axis, at in plane.place if axis == "Z" or not (has_depth or axis == "T")]
        keys.append((tuple(in_time), tuple(in_depth)))
    ranks = [
        {key: rank for rank, key in enumerate(sorted(set(along)))}
        for along in zip(*keys, strict=True)
    ]
    if len(set(keys)) == len(keys) == math.prod(map(len, ranks)):
        return tuple((ranks[0][time], ranks[1][depth]) for time, depth in keys)
    return tuple((0, depth) for depth in range(len(planes)))
