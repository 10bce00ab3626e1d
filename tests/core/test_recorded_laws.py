"""What must hold on a log with usage, which the reference does not model, whatever happened in it."""

from hypothesis import given, settings
from hypothesis import strategies as st

import ctxsim
from ctxsim.config import config_from_flags
from tests.core.runs import BASE, FLOOR, TURN, Session, reads, sizes

EVENTS = ["steady"] * 4 + ["miss", "older read", "drop", "growth", "idle"]
configs = st.builds(
    config_from_flags,
    trigger=st.sampled_from(["10k", "45k", "46k", "70k"]),
    keep=st.sampled_from([0, 1, 3]),
    clear_at_least=st.sampled_from([None, "15k"]),
    compact_at=st.sampled_from([None, "58k"]),
)


@st.composite
def logs(draw):
    session = Session().ask()
    for event in draw(st.lists(st.sampled_from(EVENTS), min_size=4, max_size=12)):
        last = session.sizes[-1]
        options = {
            "miss": {"read": 0},
            "older read": {"read": min(draw(st.sampled_from(session.sizes)), last)},
            "drop": {"size": BASE + (last - BASE) // 2 + TURN, "read": FLOOR},
            "growth": {"size": last + 2 * TURN},
            "idle": {"idle": 400},
        }
        session.ask(**options.get(event, {}))
    return session


@settings(max_examples=settings.default.max_examples // 2)
@given(logs(), st.lists(configs, min_size=2, max_size=8))
def test_off_is_the_record_and_no_config_depends_on_those_beside_it(session, some):
    traces = ctxsim.load(session.lines)
    off, idle = ctxsim.simulate(traces), config_from_flags(trigger="900k")
    assert sizes(off) == session.sizes
    swept = ctxsim.sweep(traces, [idle, *some])
    assert swept.totals(0) == off.totals
    assert reads(ctxsim.simulate(traces, idle)) == reads(off)
    for index, config in enumerate(some, 1):
        assert swept.totals(index) == ctxsim.simulate(traces, config).totals
