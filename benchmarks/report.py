"""Results as Markdown tables and a chart."""

import os
import platform
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt
from threadpoolctl import threadpool_info

from .harness import Result


def markdown(rows: list[list[str]]) -> str:
    return "\n".join(
        f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    )


def machine() -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn"))
    kernels = {
        f"{lib['internal_api']} ({lib.get('architecture')})"
        for lib in threadpool_info()
        if lib["user_api"] == "blas"
    }
    cores, python = f"{os.cpu_count()} {platform.machine()} cores", platform.python_version()
    return f"{cores}; Python {python}, {versions}; {', '.join(sorted(kernels))}."


def by_call(results: list[Result]) -> dict[str, list[Result]]:
    order = list(dict.fromkeys(result.call for result in results))
    ordered = sorted(results, key=lambda result: order.index(result.call))
    return {call: list(group) for call, group in groupby(ordered, lambda result: result.call)}


def race_table(results: list[Result]) -> list[list[str]]:
    rows = [
        ["Call", "Data", "Fastest peer", "Ours (ms)", "Peer (ms)", "Speed-up", "Our MB", "Peer MB"]
    ]
    for call, group in by_call(results).items():
        for r in group:
            times = f"{1e3 * r.seconds:.4g}", f"{1e3 * r.peer_seconds:.5g}", f"{r.ratio:.2f}x"
            rows.append(
                [call, r.data, r.peer, *times, f"{r.megabytes:.0f}", f"{r.peer_megabytes:.0f}"]
            )
    return rows


def summary_table(results: list[Result]) -> list[list[str]]:
    rows = [["Call", "Cases", "Geometric mean", "Least", "Most", "Slower than the peer"]]
    for call, group in by_call(results).items():
        ratios = [result.ratio for result in group]
        figures = [f"{figure(ratios):.2f}x" for figure in (geometric_mean, min, max)]
        rows.append([call, str(len(ratios)), *figures, str(sum(ratio < 1 for ratio in ratios))])
    return rows


def chart(results: list[Result], path: Path) -> None:
    groups = by_call(results)
    figure, axes = plt.subplots(
        1, 2, sharey=True, figsize=(10, 1.2 + 0.24 * len(groups)), layout="constrained"
    )
    for row, group in enumerate(groups.values()):
        axes[0].plot([r.ratio for r in group], [row] * len(group), "o", color="#0072B2", alpha=0.5)
        savings = [(r.peer_megabytes + 0.1) / (r.megabytes + 0.1) for r in group]
        axes[1].plot(savings, [row] * len(group), "o", color="#E69F00", alpha=0.5)
    for ax, label in zip(axes, ["Peer's time / ours", "Peer's peak memory / ours"]):
        ax.set(xscale="log", xlabel=label)
        ax.xaxis.set_major_formatter("{x:g}x")
        ax.axvline(1, color="black", linewidth=1)
        ax.grid(alpha=0.3)
    axes[0].set_yticks(range(len(groups)), list(groups))
    axes[0].invert_yaxis()
    figure.savefig(path, dpi=90)
    plt.close(figure)
