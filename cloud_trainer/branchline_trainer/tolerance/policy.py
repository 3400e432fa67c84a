"""Which lossy steps to use, and how sure an answer must be, from recorded outcomes."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from branchline.tensors import Array
from branchline_trainer.tolerance.bound import changes_allowed, lowest_level

_WORTH = 1.05  # an exit stays only if the time without it is this much longer
_MOST_RESENT = 0.1  # of all rows, by a lossy cut
_GUARD_ROOM = 2  # a wider guard costs little, and leaves more of the tolerance to the exits
_CAUTION = 0.08  # the share of the time that is given up for stricter thresholds
_USUAL_LEVEL = 3.0  # stands in where too few samples change to tell


class Step(NamedTuple):
    kind: Literal["exit", "q8"]
    branch: int  # it is at the cut after this one


# The lossy steps on the way to an answer: an exit, a lossy cut, or a lossy cut and a later exit.
Way = tuple[Step, ...]


class Outcome(NamedTuple):
    """For each sample, the answer that one way gives."""

    margin: Array
    changed: Array
    error: Array  # in the lead of the original's best label over its second


@dataclass(frozen=True)
class Costs:
    """In milliseconds a row."""

    branches: list[float]
    exits: Mapping[int, float]  # with the cost of the cut


@dataclass(frozen=True)
class Policy:
    """A step's threshold is its scale times the level."""

    scales: Mapping[Step, float]
    level: float = 0

    def threshold(self, step: Step) -> float:
        return self.scales[step] * self.level

    def steps(self, kind: str) -> list[Step]:
        return sorted(step for step in self.scales if step.kind == kind)

    def without(self, steps: Collection[Step]) -> Self:
        return replace(self, scales={s: v for s, v in self.scales.items() if s not in steps})


@dataclass(frozen=True)
class Record:
    outcomes: Mapping[Way, Outcome]
    count: int

    def followed_by(self, other: "Record") -> "Record":
        """For the ways that `other` has."""
        outcomes = {
            way: Outcome(*map(np.concatenate, zip(self.outcomes[way], later, strict=True)))
            for way, later in other.outcomes.items()
        }
        return Record(outcomes, self.count + other.count)

    def critical(self, policy: Policy) -> Array:
        """For each sample, the highest level at which any way changes its answer.

        Nodes may switch each exit off on its own, so an earlier exit shields no later one.
        """
        levels = np.full(self.count, -np.inf)
        for way, outcome in self.outcomes.items():
            if all(step in policy.scales for step in way):
                scale = max(policy.scales[step] for step in way)
                levels = np.fmax(levels, np.where(outcome.changed, outcome.margin / scale, -np.inf))
        return levels

    def is_sure(self, policy: Policy, way: Way, step: Step) -> Array:
        return self.outcomes[way].margin >= policy.threshold(step)

    def reaching(self, policy: Policy, branch: int) -> Array:
        """The samples that no exit answers before this branch."""
        left = np.ones(self.count, bool)
        for step in policy.steps("exit"):
            if step.branch < branch:
                left &= ~self.is_sure(policy, (step,), step)
        return left

    def answered(self, policy: Policy, step: Step) -> float:
        """The share of the samples that reach an exit."""
        return _share(self.is_sure(policy, (step,), step), self.reaching(policy, step.branch))

    def resent(self, policy: Policy, cut: Step) -> float:
        """The share of the samples that reach a lossy cut."""
        trusted = self.is_sure(policy, (cut,), cut)
        for step in reversed(policy.steps("exit")):
            if step.branch > cut.branch:
                answers, kept = (self.is_sure(policy, (cut, step), by) for by in (step, cut))
                trusted = np.where(answers, kept, trusted)
        return _share(~trusted, self.reaching(policy, cut.branch + 1))

    def time_ms(self, policy: Policy, costs: Costs) -> float:
        total, left = 0.0, np.ones(self.count, bool)
        for branch, ms in enumerate(costs.branches):
            step = Step("exit", branch)
            total += left.mean() * (ms + (costs.exits[branch] if step in policy.scales else 0))
            if step in policy.scales:
                left &= ~self.is_sure(policy, (step,), step)
        return float(total)


def fit_policy(fitted: Record, costs: Costs, rate: float) -> Policy:
    """The steps that look worthwhile if about `rate` of answers may change, with their scales."""
    scales = {way[0]: _scale(o) for way, o in fitted.outcomes.items() if len(way) == 1}
    scales |= {step: _GUARD_ROOM * scale for step, scale in scales.items() if step.kind == "q8"}
    changes = math.floor(rate * fitted.count)

    def levelled(policy: Policy) -> Policy:
        level = lowest_level(fitted.critical(policy), changes)
        return replace(policy, level=level if changes else max(level, _USUAL_LEVEL))

    return _pruned(Policy(scales), fitted, costs, levelled)


def settle_policy(
    policy: Policy, fitted: Record, tested: Record, repeats: Array, costs: Costs, tolerance: float
) -> Policy:
    """The policy at a level that `tested` proves, less the steps that then do not pay.

    `repeats` says how often each sample of both records was given.
    """
    changes = changes_allowed(tolerance, tested.count)
    both = fitted.followed_by(tested)
    # Repeats prove nothing, but a sample that is common must not be among the changed.
    common = np.repeat(both.critical(policy), repeats)
    proven = max(
        lowest_level(tested.critical(policy), changes),
        lowest_level(common, math.floor(tolerance * len(common))),
    )
    if not math.isfinite(proven):
        return Policy({})
    policy = _pruned(replace(policy, level=proven), both, costs, lambda same: same)

    def burden(level: float) -> float:
        trial = replace(policy, level=level)
        doubts = [1 - both.is_sure(trial, (cut,), cut).mean() for cut in trial.steps("q8")]
        return both.time_ms(trial, costs) * (1 + float(max(doubts, default=0)))

    # The proven level rests on the few worst samples. The fewer, the more a margin is worth.
    most = burden(proven) * (1 + _CAUTION / math.sqrt(changes + 1))
    levels = np.linspace(proven, 2 * max(proven, _USUAL_LEVEL), 50)
    level = max(float(level) for level in levels if burden(level) <= most)
    return _pruned(replace(policy, level=level), both, costs, lambda same: same)


def _pruned(
    policy: Policy, record: Record, costs: Costs, levelled: Callable[[Policy], Policy]
) -> Policy:
    """Drop the exit that is missed least, while it does not pay, and then the harmful cuts."""
    policy = levelled(policy)
    while options := [levelled(policy.without([step])) for step in policy.steps("exit")]:
        best = min(options, key=lambda option: record.time_ms(option, costs))
        if record.time_ms(best, costs) > _WORTH * record.time_ms(policy, costs):
            break
        policy = best
    cuts = policy.steps("q8")
    return policy.without(
        [cut for cut in cuts if record.is_sure(policy, (cut,), cut).mean() < 1 - _MOST_RESENT]
    )


def _scale(outcome: Outcome) -> float:
    """The usual margin of a wrong answer.

    Where few are wrong, the errors of the close calls stand in: with normal errors, a wrong
    answer's mean margin is 0.63 of their standard deviation.
    """
    usable = np.isfinite(outcome.margin) & np.isfinite(outcome.error)
    if not usable.any():
        return 1
    margin, changed, error = (values[usable] for values in outcome)
    close = np.argsort(margin)[: max(8, len(margin) // 4)]
    guess, weight = 0.63 * float(np.sqrt(np.mean(error[close] ** 2))), 4
    return max(1e-6, float(margin[changed].sum() + weight * guess) / int(changed.sum() + weight))


def _share(marked: Array, among: Array) -> float:
    return float(marked[among].mean()) if among.any() else 0
