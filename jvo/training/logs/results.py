"""What a run writes when it has finished: results.json and report.html."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jvo.report.training import training_report
from jvo.support.files import write_atomically
from jvo.support.plain_yaml import format_yaml
from jvo.training.logs.clock import Times
from jvo.training.logs.writers import results_record
from jvo.training.storage import run_folder
from jvo.training.task import Results


def write_results(run: Path, step: int, results: Results, config: Mapping[str, Any]) -> None:
    record = run_folder.read_record(run)
    times = Times(*(record.get(name, 0.0) for name in Times._fields))
    report = training_report(
        run.name,
        step,
        _read_rows(run),
        results.metrics,
        results.baselines,
        results.pictures,
        format_yaml(config),
        times.share_since(Times()) if times.training_seconds else None,
    )
    write_atomically(run / run_folder.REPORT, report)
    write_atomically(run / run_folder.RESULTS, run_folder.to_json(results_record(step, results), indent=2))


def _read_rows(run: Path) -> Iterator[dict[str, Any]]:
    with (run / run_folder.METRICS).open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError):  # Somebody's edit should cost a point, not the report.
                yield json.loads(line)
