"""Keeps a command's output from changing how its input reads."""

import re
from collections.abc import Iterable
from pathlib import Path

from jvo.errors import UserError

# The folders in which the layouts keep frames, poses and calibrations.
_PART = re.compile(
    r"images?(_\d+|_left|_right)?|rgb|colou?r|left|right|depth(_left|_right)?|confidence|poses?|intrinsics?|sparse"
    r"|mav0|cam\d|oxts",
    re.IGNORECASE,
)


def check_apart(out: Path, inputs: Iterable[Path]) -> None:
    """Refuses an input's own folder, its parts, and the recording that it is a part of.

    Results there would be read as frames, or make the recording read as a result. Any other folder inside a
    recording is fine.
    """
    target = out.resolve()
    for path in filter(Path.is_dir, inputs):
        folder = path.resolve()
        roots = [folder, *(part.parent for part in (folder, path.absolute()) if _PART.fullmatch(part.name))]
        for root in map(Path.resolve, roots):
            parts = [part.resolve() for part in root.iterdir() if _PART.fullmatch(part.name)]
            if target.is_relative_to(root) and target != root:  # A part that is not there yet counts too.
                parts += [root / name for name in target.relative_to(root).parts[:1] if _PART.fullmatch(name)]
            if target == root or any(target.is_relative_to(part) for part in parts):
                raise UserError(
                    f"{out}: files written there would change how the input {path} reads. Choose another "
                    f"--out, such as {root.name}-result."
                )
