"""Runs rows, and prints their figures as Markdown tables."""

import statistics
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from experiments.benchmark import machine
from experiments.benchmark.harness import Comparison, Contender, Options, Row, compare, measure_alone


def print_comparisons(rows: Iterable[Row], options: Options) -> None:
    hardware, peak_flops = machine.survey(options)
    print(f"{hardware}. Matrix products peak at {peak_flops / 1e9:.0f} GFLOP/s. Pairs are jvo / baseline.\n")
    _header(
        "Work", "Fastest baseline", "Rates", "Ratio (range)", "Target", "Of peak", "MB", "Compile, s", "Notes"
    )
    for row in rows:
        with tempfile.TemporaryDirectory() as scratch:
            _line(*_cells(row, compare(row, options._replace(scratch=Path(scratch))), peak_flops))


def print_scaling(cases: Mapping[str, tuple[Contender, Contender]], options: Options) -> None:
    _header("Work, at the usual size and ten times it", "Seconds", "Factor", "MB", "Factor")
    for title, contenders in cases.items():
        sides = []
        for contender in contenders:
            with tempfile.TemporaryDirectory() as scratch:
                sides.append(measure_alone(contender, options._replace(scratch=Path(scratch))))
        seconds, megabytes = zip(
            *((side.items / side.rate, side.peak_bytes / 1e6) for side in sides), strict=True
        )
        factors = [f"{large / usual:.1f}" for usual, large in (seconds, megabytes)]
        _line(title, _both(seconds, ".3g"), factors[0], _both(megabytes, ".0f"), factors[1])


def _cells(row: Row, result: Comparison, peak_flops: float) -> list[str]:
    sides, ratios = (result.ours, result.baseline), result.ratios
    ratio, flops = statistics.median(ratios), result.baseline.flops_per_item or result.ours.flops_per_item
    notes = [f"{side.name}: {side.note}" for side in sides if side.note]
    return [
        row.title,
        result.baseline.name,
        f"{_both([side.rate for side in sides], '.3g')} {row.unit}/s",
        f"**{ratio:.2f}** ({min(ratios):.2f} to {max(ratios):.2f})",
        "" if row.target is None else f"{row.target:g}{'' if ratio >= row.target else ', missed'}",
        _both([flops * side.rate / peak_flops for side in sides], ".0%") if flops else "",
        _both([side.peak_bytes / 1e6 for side in sides], ".0f"),
        _both([side.compile_seconds for side in sides], ".1f"),
        "; ".join(
            [*notes, *(f"{baseline.name} {baseline.rate:.3g}" for baseline in result.slower_baselines)]
        ),
    ]


def _both(values: Iterable[float], form: str) -> str:
    return " / ".join(format(value, form) for value in values)


def _header(*names: str) -> None:
    _line(*names)
    print("|---" * len(names) + "|")


def _line(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
