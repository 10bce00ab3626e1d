from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctxsim
from ctxsim.analysis.tune import floor
from ctxsim.config import AS_IS, parse_config
from ctxsim.config import config_from_flags as flags
from ctxsim.engine.prices import UNITS_PER_USD
from tests.tune.agents import reads, run, step

steps = st.lists(
    st.builds(step, st.sampled_from([2, 60, 900, 9000, 30_000]), st.sampled_from(["read", "read", "skill"]))
    | st.just("Go on."),
    min_size=3,
    max_size=9,
)
gaps = st.lists(st.sampled_from([5, 5, 400]), min_size=1, max_size=4)


@settings(max_examples=60)
@given(steps, gaps, st.booleans(), st.integers(1, 3), st.booleans())
def test_the_floor_is_the_cheapest_of_all_schedules(steps, gaps, cached, keep, inputs):
    (trace,) = run(steps, gaps=gaps, cached=cached)
    config = parse_config(flags(trigger=1, keep=keep, exclude_tools=["skill"], clear_tool_inputs=inputs))
    result = ctxsim.simulate([trace], config)
    ((replayed,),) = result.replays
    plan = replayed.plan
    # A schedule is priced as the engine prices a config that clears at the same requests.
    own = floor.schedule_costs(plan, replayed.decisions.cleared).sum()
    assert own / UNITS_PER_USD == result.totals.cost_usd
    clears = np.array(list(product((0, 1), repeat=len(plan.size)))).T
    schedules = np.maximum.accumulate(clears * np.maximum(plan.uses - keep, 0)[:, None], axis=0)
    assert floor.floor_of(trace, config, AS_IS) == (
        floor.schedule_costs(plan, schedules).sum(axis=0).min(),
        True,
    )


def test_no_thresholds_get_under_the_floor():
    (trace,) = run([one for size in (6000, 300, 2500) for one in reads(15, size)], gaps=[5] * 10 + [400])
    configs = [
        flags(trigger=trigger, clear_at_least=least)
        for trigger, least in product(range(1000, 140_000, 7000), range(0, 90_000, 3000))
    ]
    best = ctxsim.sweep([trace], configs).cost_usd.min()
    lowest = floor.floor_of(trace, parse_config(configs[0]), AS_IS)[0] / UNITS_PER_USD
    assert 0.7 * best < lowest < best


def test_a_very_long_context_says_that_its_floor_is_not_exact(monkeypatch):
    (trace,), config = run(reads(40, 2000)), parse_config(flags(trigger=1))
    exact, _ = floor.floor_of(trace, config, AS_IS)
    monkeypatch.setattr(floor, "MOST_STARTS", 15)
    assert floor.floor_of(trace, config, AS_IS) == (pytest.approx(exact, rel=0.03), False)
