"""What a path says: which sequence it is of, in any usual spelling, and which of its numbers count runs."""

import collections
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Words = tuple[str, ...]

GROUND_TRUTH = frozenset({"groundtruth", "gt", "truth", "reference"})
# A file whose name ends in one of these lies beside a trajectory, and is none.
SIDECARS = frozenset(
    {"calib", "log", "readme", "stats", "summary", "time", "times", "timestamps", "timing", "timings"}
)
RUN_WORDS = frozenset({"attempt", "r", "rep", "repeat", "run", "seed", "trial", "try"})

_SEQUENCE, _NUMBER = "<sequence>", "<number>"
_BEFORE_A_COUNT = {*RUN_WORDS, _SEQUENCE, _NUMBER, "estimate", "result", "traj", "trajectory"}
_FILLERS = {"dataset", "euroc", "kitti", "pose", "poses", "rgbd", "sequences", "stamped", "tum"}
_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in {
        r"\d{4}-\d\d-\d\d([t_ -]\d\d[-_:.]?\d\d([-_:.]?\d\d)?)?": lambda date: re.sub(r"\D", "", date[0]),
        r"ground[\W_]truth": "groundtruth",
        r"key[\W_]?frames?": " kf ",
        r"freiburg[\W_]?(?=\d)": "fr",  # TUM RGB-D.
        r"(mh|v[12](?![\W_]?0[45]))[\W_]?(0[1-5])([\W_]?(easy|medium|difficult))?": r"\1\2",  # EuRoC.
        r"_(512|1024)_16(?!\d)": "",  # TUM-VI's size and bit depth.
        r"(?<![a-z])seq(uence)?[\W_]?(?=\d)": "seq ",
        rf"(?<![a-z])(kitti|{'|'.join(sorted(_BEFORE_A_COUNT))})(?=\d)": r"\1 ",
    }.items()
]


def words_of(name: str) -> Words:
    """The words that tell a name from others: `rgbd_dataset_freiburg1_xyz` and `fr1-xyz` have the same."""
    name = name.lower()
    for pattern, replacement in _SPELLINGS:
        name = pattern.sub(replacement, name)  # type: ignore[call-overload]
    return tuple(word for word in re.findall(r"[^\W_]+", name) if word not in _FILLERS)


class Match(NamedTuple):
    sequences: list[str]  # More than one if the path is ambiguous.
    kind: Words  # The rest of the path, without the numbers that count runs. Repeated runs share it.


class SequenceIndex:
    """Finds sequences in paths. Each answers to its whole path, and to the ends of it."""

    def __init__(self, paths: Mapping[str, Sequence[Words]]) -> None:
        self._named: dict[Words, list[str]] = collections.defaultdict(list)
        for name, parts in paths.items():
            for start in range(len(parts)):
                self._named[sum(parts[start:], ())].append(name)

    def match(self, parts: Sequence[str]) -> Match:
        """`parts` are the names of the folders down to a result, and its own with no suffix."""
        placed = [(word, level) for level, part in enumerate(parts) for word in words_of(part)]
        words = tuple(word for word, _ in placed)
        starts_part = [i == 0 or placed[i - 1][1] != placed[i][1] for i in range(len(words))] + [True]
        spans = [
            (start, end)
            for start in range(len(words))
            if starts_part[start] or not (words[start].isdigit() and words[start - 1] in RUN_WORDS)
            for end in range(start + 1, len(words) + 1)
            if words[start:end] in self._named
        ]
        spans = [a for a in spans if not any(a != b and b[0] <= a[0] and a[1] <= b[1] for b in spans)]
        # In 00/traj_01.txt, the name that stands alone is the sequence's.
        spans = [(start, end) for start, end in spans if starts_part[start] and starts_part[end]] or spans
        kind: list[str] = []
        for index, word in enumerate(words):
            if any(start <= index < end for start, end in spans):
                kind += [_SEQUENCE] * any(start == index for start, _ in spans)
            elif word.isdigit() and (starts_part[index] or kind[-1] in _BEFORE_A_COUNT):
                kind.append(_NUMBER)
            else:
                kind.append(word)
        names = [name for start, end in spans for name in self._named[words[start:end]]]
        return Match(
            list(dict.fromkeys(names)), tuple(word for word in kind if word not in (_SEQUENCE, _NUMBER))
        )
