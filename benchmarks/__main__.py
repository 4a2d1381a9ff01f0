"""Run the benchmarks, and write their tables and a chart."""

import argparse
import warnings
from pathlib import Path

from . import (
    evaluation,
    harness,
    histograms,
    images,
    limits,
    other_peers,
    real_images,
    real_tables,
    report,
    roc,
    scale,
    segmentation_error,
    shapes,
    stacking,
    tables,
    wide,
)

RACES = {
    "shapes": shapes.races,
    "one-row": tables.one_row,
    "wide": wide.races,
    "sparse-text": wide.sparse_text,
    "missing": tables.missing_values,
    "default-bins": histograms.default_bins,
    "stack": stacking.races,
    "stack-million": stacking.million,
    "roc": evaluation.roc,
    "multiclass-auc": roc.multiclass_auc,
    "images": images.segmentation,
    "forest": images.against_the_forest,
    "mixtures": evaluation.mixtures,
    "search": evaluation.search,
    "wrappers": evaluation.wrappers,
    "streams": evaluation.streams,
    "other-peers": other_peers.races,
}
MEASUREMENTS = {
    "limits": limits.report,
    "real-tables": real_tables.report,
    "catboost": real_tables.against_catboost,
    "wide-errors": wide.real_errors,
    "wide-memory": wide.memory,
    "auc-levels": roc.auc_levels,
    "real-images": real_images.errors,
    "faint-lines": segmentation_error.faint_lines,
    "segmenter-memory": real_images.memory,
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
    # GaussianNB without smoothing divides by zero on sparse tables, where only its time counts.
    warnings.filterwarnings("ignore", category=RuntimeWarning, module="sklearn")
    options.out.mkdir(parents=True, exist_ok=True)

    sections, charted = [report.machine()], []
    for name in options.suites or names:
        if name in RACES:
            results = [
                harness.run(race, 1 if options.quick else 3) for race in RACES[name](options.quick)
            ]
            charted += results if name == "shapes" else []
            parts = [report.race_table(results), report.summary_table(results)]
        else:
            parts = [MEASUREMENTS[name](options.quick)]
        sections.append("\n\n".join([f"## {name}", *map(report.markdown, parts)]))
        print(sections[-1], end="\n\n", flush=True)
        (options.out / "results.md").write_text("\n\n".join(sections) + "\n")
    if charted:
        report.chart(charted, options.out / "results.png")


if __name__ == "__main__":
    main()
