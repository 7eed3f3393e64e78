"""What a search of folders left out, so that no picture goes missing without a word."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class PassedOver:
    hidden_images: list[Path] = field(default_factory=list)
    other_files: list[Path] = field(default_factory=list)
    subfolders: list[Path] = field(default_factory=list)
    closed_folders: list[Path] = field(default_factory=list)  # Even to --recursive.

    def lines(self) -> list[str]:
        """Every image and folder by name; of other files, one of each extension."""
        lines = [f"Passed over {path}, which is hidden." for path in self.hidden_images]
        kinds = defaultdict(list)
        for path in self.other_files:
            kinds[path.suffix.lower()].append(path)
        examples = [
            f"{first} and {len(rest)} more like it" if rest else first
            for first, *rest in kinds.values()
        ]
        for paths, names, what in (
            (self.other_files, examples, "file(s) not known as images"),
            (self.subfolders, self.subfolders, "subfolder(s), which --recursive would search"),
            (self.closed_folders, self.closed_folders, "hidden or linked folder(s)"),
        ):
            if paths:
                lines.append(f"Passed over {len(paths)} {what}: {', '.join(map(str, names))}")
        return lines
