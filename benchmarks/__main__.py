"""Run the benchmarks, and write their tables and a chart."""

import argparse
from pathlib import Path

from . import (
    evaluation,
    harness,
    images,
    limits,
    other_peers,
    real_tables,
    report,
    scale,
    segmentation_error,
    tables,
)

RACES = {
    "headline": tables.headline,
    "roc": evaluation.roc,
    "images": images.segmentation,
    "mixtures": evaluation.mixtures,
    "search": evaluation.search,
    "wrappers": evaluation.wrappers,
    "forms": tables.forms,
    "holes": tables.holes,
    "extremes": tables.extremes,
    "streams": evaluation.streams,
    "other-peers": other_peers.races,
}
MEASUREMENTS = {
    "limits": limits.report,
    "real-tables": real_tables.report,
    "mosaics": segmentation_error.mosaics,
    "thin-objects": segmentation_error.thin_objects,
    "course-images": segmentation_error.course_images,
    "working-memory": scale.working_memory,
    "beyond-memory": scale.beyond_memory,
}


def main() -> None:
    names = [*RACES, *MEASUREMENTS]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument(
        "--quick", action="store_true", help="small inputs and one round, to check that all runs"
    )
    parser.add_argument(
        "--out", type=Path, default=Path(__file__).parent / "results", help="the folder to write to"
    )
    options = parser.parse_args()
    if unknown := set(options.suites) - set(names):
        parser.error(f"unknown suites: {', '.join(unknown)}")
    options.out.mkdir(parents=True, exist_ok=True)

    sections, charted = [report.machine()], []
    for name in options.suites or names:
        if name in RACES:
            results = [
                harness.run(race, 1 if options.quick else 5) for race in RACES[name](options.quick)
            ]
            # A stream's peer is our own fit, and compiled peers' memory cannot be traced.
            charted += results if name not in ("streams", "other-peers") else []
            rows = report.race_table(results)
        else:
            rows = MEASUREMENTS[name](options.quick)
        sections.append(f"## {name}\n\n{report.markdown(rows)}")
        print(sections[-1], end="\n\n", flush=True)
        (options.out / "results.md").write_text("\n\n".join(sections) + "\n")
    if charted:
        report.chart(charted, options.out / "results.png")


if __name__ == "__main__":
    main()
