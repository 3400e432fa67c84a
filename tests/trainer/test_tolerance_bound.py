"""The bound holds although thresholds are searched, whichever steps a node uses."""

import math

import numpy as np
import pytest

from branchline.errors import InvalidInput
from branchline_trainer.tolerance.bound import (
    changes_allowed,
    fewest_tested,
    lowest_level,
    samples_needed,
    upper_bound,
)
from branchline_trainer.tolerance.policy import (
    Costs,
    Outcome,
    Policy,
    Record,
    Step,
    fit_policy,
    settle_policy,
)

FIRST, SECOND, CUT = Step("exit", 0), Step("exit", 2), Step("q8", 1)
NOISE = {FIRST: 1.5, SECOND: 0.7, CUT: 0.04}
WAYS = [(FIRST,), (SECOND,), (CUT,), (CUT, SECOND)]
COSTS = Costs([1, 4, 4, 10], {0: 0.1, 2: 0.1})


def draw(count, random):
    """Two classes, whose lead each step blurs in its own way, with heavy tails."""
    lead = random.normal(0, 3, count)
    errors = {step: size * random.standard_t(4, count) for step, size in NOISE.items()}
    outcomes = {}
    for way in WAYS:
        found = lead + (error := sum(errors[step] for step in way))
        outcomes[way] = Outcome(np.abs(found), found * lead < 0, error)
    return Record(outcomes, count)


def changed_share(policy, record):
    """By the rules of a node, and not through the levels that the policy uses."""
    changed = np.zeros(record.count, bool)
    for way, outcome in record.outcomes.items():
        if set(way) <= set(policy.scales):
            needed = max(policy.threshold(step) for step in way)
            changed |= outcome.changed & (outcome.margin >= needed)
    return changed.mean()


@pytest.mark.parametrize(("changed", "tested"), [(0, 299), (1, 473), (7, 100), (40, 1000)])
def test_the_bound_is_the_exact_binomial_one(changed, tested):
    p = upper_bound(changed, tested)
    tail = sum(math.comb(tested, k) * p**k * (1 - p) ** (tested - k) for k in range(changed + 1))
    assert tail == pytest.approx(0.05)


def test_how_many_samples_a_tolerance_needs():
    assert fewest_tested(0.01) == 299
    assert samples_needed(0.01) <= 400
    assert [changes_allowed(0.01, n) for n in (298, 299, 472, 473)] == [-1, 0, 0, 1]
    for wrong in (0, 1, -0.1, 5, math.nan):
        with pytest.raises(InvalidInput, match="is a share"):
            samples_needed(wrong)


@pytest.mark.parametrize(("tolerance", "count"), [(0.02, 150), (0.05, 600)])
def test_the_tolerance_is_exceeded_at_most_one_time_in_twenty(tolerance, count):
    random = np.random.default_rng(0)
    world, changes = draw(40_000, random), changes_allowed(tolerance, count)
    at_edge, settled, repeats = [], [], np.ones(60 + count, int)
    for run in range(400):
        fitted, tested = draw(60, random), draw(count, random)
        policy = fit_policy(fitted, COSTS, (changes + 1) / count)
        edge = Policy(policy.scales, lowest_level(tested.critical(policy), changes))
        at_edge.append(changed_share(edge, world))
        if run < 60:
            policy = settle_policy(policy, fitted, tested, repeats, COSTS, tolerance)
            settled.append(changed_share(policy, world))
            assert settled[-1] <= at_edge[-1]
    # 5% with two standard errors either way: valid, and not by being timid.
    assert 0.02 < np.mean(np.array(at_edge) > upper_bound(changes, count)) < 0.072
    assert np.mean(settled) > tolerance / 20


def test_an_earlier_exit_shields_no_later_one():
    def outcome(margin, changed):
        return Outcome(np.array([margin]), np.array([changed]), np.zeros(1))

    record = Record({(FIRST,): outcome(9.0, False), (SECOND,): outcome(4.0, True)}, 1)
    assert record.critical(Policy({FIRST: 1, SECOND: 2})).tolist() == [2]


def test_steps_that_do_not_pay_are_dropped():
    record = draw(2000, np.random.default_rng(1))
    assert set(fit_policy(record, COSTS, 0.03).scales) == {FIRST, SECOND, CUT}
    dear = Costs(COSTS.branches, {0: 9, 2: 0.1})
    assert fit_policy(record, dear, 0.03).steps("exit") == [SECOND]
    harmful = Record({(CUT,): record.outcomes[FIRST,]}, record.count)
    assert not fit_policy(harmful, COSTS, 0.03).scales


def test_a_common_sample_may_not_be_among_the_changed():
    random = np.random.default_rng(2)
    fitted, tested = draw(100, random), draw(2000, random)
    policy = fit_policy(fitted, COSTS, 0.03)
    critical, repeats = tested.critical(policy), np.ones(2100, int)
    common = np.argsort(critical)[-20]
    assert settle_policy(policy, fitted, tested, repeats, COSTS, 0.05).level < critical[common]
    repeats[100 + common] = 500
    assert settle_policy(policy, fitted, tested, repeats, COSTS, 0.05).level > critical[common]
