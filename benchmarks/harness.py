"""Check that two calls agree, time them in turns, and measure their memory."""

import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter, sleep
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

Call = Callable[[], Any]

# OpenBLAS's threads spin for a while after a call, and would compete with ours.
_SETTLE = 0.15


@dataclass(frozen=True)
class Race:
    """One call of ours against the same call of one or more peers; the fastest of them counts."""

    call: str
    data: str
    ours: Call
    peers: dict[str, Call]
    agree: Callable[[Any, Any], bool] | None  # None where the peer fits another model
    threads: int | None = None


@dataclass(frozen=True)
class Result:
    call: str
    data: str
    peer: str
    seconds: float
    peer_seconds: float
    megabytes: float
    peer_megabytes: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def close(tolerance: float) -> Callable[[Any, Any], bool]:
    return lambda ours, theirs: np.allclose(ours, theirs, rtol=0, atol=tolerance)


def mostly_equal(ours: Any, theirs: Any) -> bool:
    return np.mean(np.asarray(ours) == np.asarray(theirs)) > 0.995


def interleave(calls: dict[str, Call], rounds: int) -> dict[str, float]:
    """The median time of each call. Short calls are repeated within a round."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            sleep(_SETTLE if rounds > 1 and name == "ours" else 0)
            start, repeats = perf_counter(), 0
            while not repeats or (rounds > 1 and perf_counter() - start < 0.05):
                call()
                repeats += 1
            times[name].append((perf_counter() - start) / repeats)
        if sum(map(sum, times.values())) > 3:
            break
    return {name: float(np.median(own)) for name, own in times.items()}


def traced(call: Call) -> tuple[Any, float]:
    """The result of ``call``, and the peak of its Python and numpy allocations in MB."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def run(race: Race, rounds: int) -> Result:
    with threadpool_limits(race.threads):
        answer, megabytes = traced(race.ours)
        peaks = {}
        for name, call in race.peers.items():
            theirs, peaks[name] = traced(call)
            if race.agree and not race.agree(answer, theirs):
                raise AssertionError(f"{race.call} on {race.data} disagrees with {name}")
        times = interleave({"ours": race.ours, **race.peers}, rounds)
    peer = min(race.peers, key=times.__getitem__)
    return Result(race.call, race.data, peer, times["ours"], times[peer], megabytes, peaks[peer])
