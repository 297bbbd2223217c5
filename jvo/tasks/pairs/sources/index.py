"""One scene's index of pairs, in either layout of the PointGoal data, read into a few compact arrays."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial.transform import Rotation

from jvo.errors import UserError
from jvo.geometry.host import invert, make_pose

ACTION_NAMES = ("MOVE_FORWARD", "TURN_LEFT", "TURN_RIGHT")
SIDES = ("source", "target")
PATH_KEYS = tuple(f"{side}_{kind}_path" for side in SIDES for kind in ("frame", "depth_map"))
_LIMIT_BYTES = 2**29  # Thirty times a scene of the published data.
_MAX_NAME_LENGTH = 255


class Files(NamedTuple):
    """Four paths for each record. They differ in little but the episode and step that start a file's name."""

    patterns: list[tuple[str, str]]  # The folder and the rest of the name.
    pattern: Int[np.ndarray, "n 4"]
    start: np.ndarray  # (n, 4) bytes.

    def name(self, record: int, column: int) -> str:
        folder, rest = self.patterns[self.pattern[record, column]]
        return f"{folder}/{self.start[record, column].decode()}{rest}"


class Index(NamedTuple):
    files: Files
    action: Int[np.ndarray, "n 3"]
    collision: Bool[np.ndarray, " n"]
    T_source_target: Float[np.ndarray, "n 4 4"]  # Of the base.


def read_index(path: Path) -> Index:
    patterns: dict[tuple[str, str], int] = {}
    rows = []
    for number, record in enumerate(_records(path), 1):
        try:
            rows.append(_read_record(record, patterns))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
            raise UserError(f"{path}: record {number}: {cause}. Correct or remove that record.") from error
    pattern, start, numbers, action, collision = zip(*rows, strict=True) if rows else [()] * 5
    states = np.array(numbers, np.float64).reshape(-1, 2, 7)
    lengths = np.linalg.norm(states[..., 3:], axis=-1)
    if (bad := ~(np.isfinite(states).all(-1) & (np.abs(lengths - 1) < 0.1)).all(-1)).any():
        raise UserError(
            f"{path}: record {np.argmax(bad) + 1}: a pose is not finite, or its rotation is not a unit "
            "quaternion (w, x, y, z). Correct or remove that record."
        )
    R = Rotation.from_quat(states[..., 3:].reshape(-1, 4), scalar_first=True).as_matrix().reshape(-1, 2, 3, 3)
    T_world_base = make_pose(R, states[..., :3])
    return Index(
        Files(list(patterns), np.array(pattern, np.int32), np.array(start, np.bytes_)),
        np.array(action, np.int16).reshape(-1, len(ACTION_NAMES)),
        np.array(collision, bool),
        invert(T_world_base[:, 0]) @ T_world_base[:, 1],
    )


def _records(path: Path) -> list[Any]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            data = b"".join(iter(lambda: file.read(2**22) if file.tell() <= _LIMIT_BYTES else b"", b""))
        if len(data) > _LIMIT_BYTES:
            raise UserError(
                f"{path}: is over the limit of {_LIMIT_BYTES // 2**20} MiB for an index. Split it."
            )
        content = json.loads(data)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}:{error.lineno}: is not valid JSON ({error.msg}). Restore the file."
        ) from error
    except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise UserError(f"{path}: cannot be read ({error}). Restore the file.") from error
    if not isinstance(content, dict) or not isinstance(content.get("dataset"), list):
        raise UserError(f'{path}: is not an index, which is {{"dataset": [record, ...]}}. Move it elsewhere.')
    return content["dataset"]


def _read_record(record: dict[str, Any], patterns: dict[tuple[str, str], int]) -> tuple[Any, ...]:
    pattern, start, states = [], [], list[float]()
    for key in PATH_KEYS:
        # Only the last three parts count, since the rest is a folder on the machine that wrote the index.
        *folders, name = record[key].replace("\\", "/").rsplit("/", 3)[-3:]
        if (
            len(folders) < 2
            or ".." in folders
            or "" in folders
            or len(name) > _MAX_NAME_LENGTH
            or "\0" in record[key]
        ):
            raise ValueError(f"its {key} does not end in two folders and a file")
        cut = name.find("_", name.find("_") + 1)
        pattern.append(patterns.setdefault(("/".join(folders), name[cut:]), len(patterns)))
        start.append(name[:cut].encode())
    for side in SIDES:
        state = record[f"{side}_agent_state"]
        if (len(state["position"]), len(state["rotation"])) != (3, 4):
            raise ValueError(f"its {side}_agent_state needs a position of 3 numbers and a rotation of 4")
        states += map(float, (*state["position"], *state["rotation"]))
    names = [record["action"]] if isinstance(record["action"], str) else record["action"]
    counts = list(map([name.upper() for name in names].count, ACTION_NAMES))
    if not 0 < sum(counts) == len(names):
        raise ValueError(f"its action is {names}, and must list some of {', '.join(ACTION_NAMES)}")
    if record["collision"] not in (True, False):
        raise ValueError(f"its collision is {record['collision']!r}, and must be true or false")
    return pattern, start, states, counts, record["collision"]
