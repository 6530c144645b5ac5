"""A model on its data: running its routines, and naming what is wrong with the data."""

import copy
import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from probserve.backends.protocol import ABSENT, SPLIT, Batch, Cancellation
from probserve.engine.plan import Job
from probserve.errors import InvalidInput, clipped
from probserve.families.model.graph import Node
from probserve.families.model.model import FIRST_CHECK, LOGLIK, Model
from probserve.families.model.program import Routine
from probserve.families.model.requests import key_of
from probserve.families.model.syntax import MODEL
from probserve.fields import GROUPS
from probserve.tensors import FLOAT64, INT64, Array, cast, refuse_first

# The kernels read these as they are, so that counts need no copy.
_READABLE = frozenset(map(np.dtype, ("f8", "f4", "i8", "i4", "i1", "u1", "?")))


class Evaluated(NamedTuple):
    sums: Array
    gradients: Array
    outputs: list[Array]


class Evaluator:
    """With groups, it holds the rows in their order, and each point belongs to one of them."""

    def __init__(self, model: Model, job: Job, cancellation: Cancellation) -> None:
        assert job.cpu
        self.model, self._job, self._cpu, self.cancellation = model, job, job.cpu, cancellation
        self.count, self._offsets, self._order = 1, None, None
        self.groups_shape = job.plan.layout.shape
        self._arrays: dict[str | Node, Array] = {}
        self._repeated: Routine | None = None
        if self.groups_shape:
            [self.count] = self.groups_shape
            index = cast(job.arrays[GROUPS.name], INT64, GROUPS.name)
            complaint = f"must be at least 0 and less than the number of groups, {self.count}"
            refuse_first((index < 0) | (index >= self.count), GROUPS.name, complaint)
            self._offsets = np.r_[0, np.bincount(index, minlength=self.count).cumsum()]
            if (index[1:] < index[:-1]).any():
                self._order = np.argsort(index, kind="stable")

    def given_points(self) -> Array:
        """[groups, P], with NaN for a parameter that the request leaves out."""
        points, arrays = np.empty((self.count, self.model.size)), self._job.arrays
        for name, (shape, place, domain) in self.model.parameters.items():
            if (array := arrays.get(key := key_of(name))) is None:
                points[:, place] = math.nan
                continue
            array = array if array.dtype is FLOAT64 else cast(array, FLOAT64, key)
            points[:, place] = array if shape or not array.ndim else array[:, None]
            if domain.low > -math.inf or domain.high < math.inf:
                if array.ndim or not domain.low <= float(array) <= domain.high:
                    complaint = (
                        f"is outside its declared bounds, {domain.low:g} and {domain.high:g}"
                    )
                    refuse_first((array < domain.low) | (array > domain.high), key, complaint)
        return points

    def run(
        self,
        routine: Routine,
        points: Array,
        groups: Array | None = None,
        with_gradients: bool = False,
    ) -> Evaluated:
        """By default there is a point for each group. An output by row stays in the groups' order."""
        count, program, rows = len(points), routine.program, self.model.rows or 0
        arrays = [self._arrays[n] if n in self._arrays else self._read(n) for n in routine.inputs]
        outputs = [
            np.empty(
                rows if e.length == SPLIT else count if e.length == ABSENT else (count, e.length)
            )
            for e in routine.outputs
        ]
        if self._offsets is None or groups is None:
            groups = None if self._offsets is None else np.arange(count)
        sums, gradients = np.empty((count, program.sum_count)), np.empty(points.shape)
        wanted = gradients if with_gradients else None
        batch = Batch(arrays, outputs, points, groups, self._offsets, sums, wanted)
        self._cpu.run_program(program, batch, self.cancellation)
        self.cancellation.refuse_if_cancelled()
        return Evaluated(sums, gradients, outputs)

    def likelihood(
        self, points: Array, groups: Array, with_gradients: bool = True
    ) -> tuple[Array, Array]:
        """For a caller who comes many times. A value that would be NaN is -inf."""
        sums, gradients, _ = self.run(
            self._repeated or self._prepared(), points, groups, with_gradients
        )
        return np.fmax(sums[:, LOGLIK], -np.inf), gradients

    def _prepared(self) -> Routine:
        once, self._repeated = self.model.repeated
        if once.outputs:
            kept = self.run(once, np.zeros((self.count, self.model.size))).outputs
            self._arrays |= zip(once.outputs, kept, strict=True)
        return self._repeated

    def _read(self, name: str | Node) -> Array:
        array = self._job.arrays[key := key_of(str(name))]
        if array.dtype is not FLOAT64 and (array.ndim > 1 or array.dtype not in _READABLE):
            array = cast(array, FLOAT64, key)
        if self._order is not None and array.shape[:1] == self._order.shape:
            array = array.take(self._order, 0)
        self._arrays[name] = array
        return array

    def as_given(self, node: Node, output: Array) -> Array:
        """An output of all the groups, in its reply's shape and the rows' own order."""
        if node.length == SPLIT and self._order is not None:
            output[self._order] = output.copy()
        return output.reshape(self.model.shape_of(node, self.groups_shape))

    def with_parts_by(self, sharing: Callable[[Array], Array]) -> "Evaluator":
        """Of the model in which a function of its rank says which part an observation is from."""
        other = copy.copy(self)
        other.model, other._repeated = self.model.with_known_parts, None
        other._arrays = self._arrays | {name: sharing(each) for name, each in self._ranks.items()}
        return other

    @cached_property
    def _ranks(self) -> dict[str | Node, Array]:
        twin, ranks = self.model.with_known_parts, dict[str | Node, Array]()
        for name, sample in twin.ranked.items():
            [x] = self.run(twin.giving([sample]), np.zeros((self.count, twin.size))).outputs
            offsets = np.array([0, x.size]) if self._offsets is None else self._offsets
            groups = np.arange(self.count).repeat(np.diff(offsets))
            order, counts = (
                np.lexsort([x.ravel(), groups]),
                np.bincount(groups, ~np.isnan(x.ravel())),
            )
            ranks[name] = own = np.empty(x.size)
            own[order] = np.fmin((np.arange(x.size) + 0.5 - offsets[groups]) / counts[groups], 1)
        return ranks

    def by_row(self, by_group: Array) -> Array:
        return by_group if self._offsets is None else by_group.repeat(np.diff(self._offsets))

    def refuse_faults(self, sums: Array) -> None:
        """From the sums of a whole routine."""
        if self.model.checks and (counts := sums[:, FIRST_CHECK:].sum(0)).any():
            is_bad, line, complaint, name = self.model.checks[int((counts > 0).argmax())]
            faults = self._values_of(is_bad, np.zeros((self.count, self.model.size)))
            index = None if is_bad.length == ABSENT else [int(np.argwhere(faults)[0, -1])]
            first = f" The first that is not is {clipped(name) or 'element '}{index}." * bool(index)
            field = clipped(key_of(name)) or MODEL
            raise InvalidInput(f"Line {line}: {complaint}.{first}", field=field, index=index)

    def first_impossible(self, point: Array) -> tuple[int, str, bool]:
        """With no groups, at a point where the likelihood is not finite.

        Gives the line, the cause, and whether it is a sample outside the support.
        """
        for term in self.model.terms:
            logs = self._values_of(term.logs, point[None])
            if not (is_finite := np.isfinite(logs)).all():
                log = logs.flat[at := int(is_finite.argmin())]
                which = f"observation {at} (from 0)" if logs.ndim else "its value"
                if np.isnan(log):
                    return term.line, f"an argument is NaN or outside its domain for {which}", False
                fault = "is outside the support" if log < 0 else "has an infinite density"
                return term.line, f"{which} {fault}", True
        return self.model.terms[0].line, "the sum overflows", False

    def _values_of(self, node: Node, points: Array) -> Array:
        return self.as_given(node, *self.run(self.model.giving([node]), points).outputs)
