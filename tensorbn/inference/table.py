"""Answer a question for every row of a table."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from tensorbn.engine.arithmetic import SPAN_LIMITS
from tensorbn.engine.resources import in_parallel, serial_blas
from tensorbn.engine.semiring import Array
from tensorbn.errors import TooLarge
from tensorbn.inference.batch import batch_for
from tensorbn.inference.case import answer_case
from tensorbn.inference.costs import case_overhead
from tensorbn.inference.implied import fill_implied
from tensorbn.inference.progress import progress_bar
from tensorbn.inference.routes import Route, Router, Rows
from tensorbn.inference.settings import Settings
from tensorbn.inference.tensors import Question, Tensors
from tensorbn.model.names import MISSING
from tensorbn.planning.plan import Scope

# Preparing a batch takes about as long as answering this many rows one by one.
FEW_ROWS = 16


def answer_table(
    tensors: Tensors, question: Question, columns: Scope, codes: Array, settings: Settings
) -> tuple[list[Array], Array]:
    """As `answer_case`, with a leading row axis and NaN for impossible rows.

    `codes` has axes (columns, rows), and may be overwritten.
    """
    rows = codes.shape[1]
    shapes = [[tensors.sizes[v] for v in scope] for scope in question.results]
    # memory_limit bounds working memory, which chunking can reduce. The result only has to exist.
    replace(settings, memory_limit=None).require(8 * max(rows, 1) * sum(map(math.prod, shapes)), "The result")
    if tensors.widest_span > SPAN_LIMITS[settings.dtype]:
        settings = replace(settings, dtype="float64")
    distributions = [np.empty((rows, *shape)) for shape in shapes]
    log_totals = np.empty(rows)
    with progress_bar(rows, settings.progress) as advance:
        job = _Job(tensors, question, columns, codes, settings, distributions, log_totals, advance)
        if rows >= FEW_ROWS or (rows and settings.backend == "jax"):
            job.in_batches()
        else:
            job.one_by_one(np.arange(rows))
    return distributions, log_totals


@dataclass
class _Job:
    """One call's inputs, and the results that its routes fill in."""

    tensors: Tensors
    question: Question
    columns: Scope
    codes: Array
    settings: Settings
    distributions: list[Array]
    log_totals: Array
    advance: Callable[[int], object]

    def in_batches(self) -> None:
        tensors, settings = self.tensors, self.settings
        columns, codes, shares = self._informative()
        batch = batch_for(tensors, self.question, columns, shares, codes.shape[1], settings)
        router = Router(batch, shares, case_overhead(tensors, self.question), settings)
        if router.filling_pays(len(tensors.with_zeros), codes.shape[1]):
            fill_implied(tensors.rules, columns, codes)
        unsafe = np.arange(codes.shape[1])
        if tensors.widest_span <= SPAN_LIMITS[settings.dtype]:
            unsafe = self._follow(router.best(codes), codes, None)
        if len(unsafe):
            codes = codes[:, unsafe]
            self._follow(router.in_logarithms(codes), codes, unsafe)

    def _informative(self) -> tuple[Scope, Array, dict[str, float]]:
        """The columns that say anything, their codes, and for those with missing cells the mean share of
        the variable's states that a row keeps."""
        rows, sizes = self.codes.shape[1], self.tensors.sizes
        gaps = {v: np.count_nonzero(column == MISSING) / rows for v, column in zip(self.columns, self.codes)}
        useful = [i for i, v in enumerate(self.columns) if gaps[v] < 1 and sizes[v] > 1]
        columns = "".join(self.columns[i] for i in useful)
        gapped = [v for v in columns if gaps[v]]
        # Where most columns have gaps the rest soon will, and one program should serve call after call.
        shares = {
            v: gaps[v] + (1 - gaps[v]) / sizes[v]
            for v in (columns if 2 * len(gapped) > len(columns) else gapped)
        }
        return columns, self.codes if columns == self.columns else self.codes[useful], shares

    def _follow(self, route: Route, codes: Array, origins: Array | None) -> Array:
        """Fill in the rows of `codes`, which are these rows of the table. Returns those to do again."""
        constants = self.tensors.constants
        # A program gives nothing for a variable with one state.
        computed = [not constants.keys() >= set(scope) for scope in self.question.results]

        def solve(chunk: Rows) -> tuple[int, Array]:
            part = codes[:, chunk]
            outcome = route.solve(part)
            rows, count = chunk if origins is None else origins[chunk], part.shape[1]
            self.log_totals[rows] = outcome.log_total
            impossible = np.broadcast_to(outcome.log_total == -np.inf, count)
            any_impossible, found = impossible.any(), iter(outcome.distributions)
            for target, is_computed in zip(self.distributions, computed):
                values = next(found) if is_computed else np.ones(1)
                values = values.reshape(-1, values.shape[-1]).T
                target = target.reshape(len(target), -1)
                target[rows] = np.where(impossible[:, None], np.nan, values) if any_impossible else values
            unsafe = np.flatnonzero(np.broadcast_to(outcome.unsafe, count))
            return count - len(unsafe), rows.start + unsafe if isinstance(rows, slice) else rows[unsafe]

        again = [np.arange(0)]
        with serial_blas() if route.workers > 1 else nullcontext():
            for done, unsafe in in_parallel(solve, route.chunks, route.workers):
                self.advance(done)
                again.append(unsafe)
        for rows in route.left:
            self.one_by_one(rows if origins is None else origins[rows])
        return np.concatenate(again)

    def one_by_one(self, rows: Array) -> None:
        for row in rows.tolist():
            case = {v: code for v, code in zip(self.columns, self.codes[:, row].tolist()) if code != MISSING}
            try:
                found, self.log_totals[row] = answer_case(self.tensors, self.question, case, self.settings)
            except TooLarge as error:
                raise TooLarge(f"row {row}: {error}") from None
            for position, target in enumerate(self.distributions):
                target[row] = found[position] if found else np.nan
            self.advance(1)
