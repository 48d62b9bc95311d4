"""What the benchmarks share: interleaved timing and Markdown tables."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

FIVE_SETS = ("cifar100/novel", "birds", "dtd", "eurosat", "neu")


def interleaved(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int = 7,
    burst: float = 0.05,
    pause: float = 0.03,
) -> dict[str, float]:
    """Return each contender's median seconds per call.

    The contenders take turns, so a drift in the machine's speed reaches all of them alike. A turn
    is one call to warm the caches, then timed calls for at least `burst` seconds. The pause lets
    the previous contender's spinning threads go to sleep.
    """
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            time.sleep(pause)
            call()
            deadline = time.perf_counter() + burst
            while True:
                start = time.perf_counter()
                call()
                end = time.perf_counter()
                samples[name].append(end - start)
                if end >= deadline:
                    break
    return {name: statistics.median(times) for name, times in samples.items()}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print("| " + " | ".join(header) + " |")
    print("|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(str(cell) for cell in row) + " |", flush=True)
    print()


def processor() -> str:
    """Name the processor, for the caption of a table."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    fields = {name.strip(): value.strip() for name, _, value in (s.partition(":") for s in lines)}
    return f"{fields.get('model name', 'unknown')} (family {fields.get('cpu family', '?')})"
