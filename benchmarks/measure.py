"""Time calls, compare answers, and print Markdown tables."""

import gc
import statistics
import time

import numpy as np

# Both sides compute in float64 from the same tables.
TOLERANCE = 1e-9


def timed(function, *arguments, **keywords):
    """Seconds, and the result. Every result is a NumPy array, so nothing is still running."""
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - start, result


def each_timed(function, inputs):
    """The first call's seconds, the mean of the others', and all the results."""
    gc.collect()
    seconds, results = zip(*(timed(function, *arguments) for arguments in inputs))
    return seconds[0], statistics.mean(seconds[1:]), results


def check_agreement(ours, theirs, what):
    for mine, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, other, rtol=0, atol=TOLERANCE, equal_nan=False, err_msg=what)


def duration(seconds):
    unit, scale = next(((u, s) for u, s in (("s", 1), ("ms", 1e-3)) if seconds >= s), ("µs", 1e-6))
    return f"{number(seconds / scale)} {unit}"


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def ratio(value):
    return f"{number(value)}x"


def heading(title, *columns):
    print(f"\n### {title}\n")
    line(*columns)
    line("---", *["---:"] * (len(columns) - 1))


def line(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def summary(ratios):
    return f"geometric mean {ratio(statistics.geometric_mean(ratios))}, lowest {ratio(min(ratios))}"
