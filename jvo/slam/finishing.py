"""The end of a run, of a recording or a live source: the map's cloud, the summary and the report."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from jvo.config.schema import to_plain
from jvo.mapping.map import Map
from jvo.report.tracking import Overview, Series, Snapshot, tracking_page
from jvo.slam import results
from jvo.slam.config import SlamConfig
from jvo.support.files import write_atomically
from jvo.tracking.records import Status
from jvo.trajectory import Trajectory


class Finished(NamedTuple):
    """A run whose poses and map are written."""

    folder: Path
    written: results.Results
    snapshots: Sequence[Snapshot]
    map: Map | None
    overview: Overview | None

    def counts(self) -> dict[str, Any]:
        """The summary's keys that these give."""
        return {
            **self.written.counts(),
            "fixed_share": float(np.median([fixed.mean() for *_, fixed in self.snapshots] or 0)),
            "loops": np.array(self.written.numbers)[self.overview.loops].tolist() if self.overview else [],
            "map_keyframes": len(self.map.keyframes.frames) if self.map else 0,
        }

    def write(
        self, summary: Mapping[str, Any], config: SlamConfig, rig_text: str, truth: Trajectory | None
    ) -> None:
        """The remaining files. The report is the last, so a result that has one is whole."""
        folder, written, done = self.folder, self.written, slice(self.written.count)
        write_atomically(folder / results.CONFIG, yaml.safe_dump(to_plain(config), sort_keys=False))
        write_atomically(folder / results.CALIBRATION, rig_text)
        write_atomically(folder / results.SUMMARY, json.dumps(summary, indent=2) + "\n")
        is_tracking = written.statuses[done] == Status.TRACKING
        series = Series(written.numbers[done], written.inliers[done], written.deviations(), is_tracking)
        page = tracking_page(summary, written.trajectory(), truth, series, self.snapshots, self.overview)
        write_atomically(folder / results.REPORT, page)


def overview_of(map_: Map, *, alone: bool) -> Overview:
    """A visit that never met the earlier map is shown `alone`, since the two have no frame in common."""
    if alone:
        visits, deviations = map_.keyframes.visits, map_.landmarks.deviations
        hidden = np.where(visits[map_.landmarks.anchors] == visits[-1], deviations, np.inf)
        map_ = map_._replace(landmarks=map_.landmarks._replace(deviations=hidden))
    return Overview(*map_.cloud(), map_.trajectory().positions, map_.loops())
