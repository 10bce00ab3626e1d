"""Results in a notebook: a table to look at, and rows for a data frame."""

from xml.etree import ElementTree

import pytest

import ctxsim
from tests.core.runs import clearing
from tests.tune.agents import reads, run

TOOL = "<b>&</b>"
CONFIG = clearing(6000, exclude_tools=[TOOL])
CALLS = {
    "simulate": lambda traces: ctxsim.simulate(traces, CONFIG),
    "sweep": lambda traces: ctxsim.sweep(traces, [None, CONFIG]),
    "run": lambda traces: ctxsim.run(traces, [CONFIG]),
    "tune": lambda traces: ctxsim.tune(traces, protect=[TOOL]),
}


@pytest.fixture(scope="module", params=CALLS)
def result(request):
    return CALLS[request.param](run(reads(10, 900)))


def test_rows_are_flat_with_one_type_in_each_column(result):
    rows = result.rows()
    assert "cost_usd" in rows[0]
    assert all(list(row) == list(rows[0]) for row in rows)
    for column in rows[0]:
        assert {type(row[column]) for row in rows} in ({str}, {int}, {float}, {bool})


def test_the_table_shows_the_cost_and_keeps_names_as_text(result):
    shown = ElementTree.fromstring(f"<div>{result._repr_html_()}</div>")
    column = [cell.text for cell in shown.iter("th")].index("cost usd")
    costs = [row["cost_usd"] for row in result.rows()]
    costs = [sum(costs)] if "request" in result.rows()[0] else costs
    assert sorted(float(row[column].text) for row in shown.find("table/tbody")) == pytest.approx(
        sorted(costs), abs=0.005
    )
    assert not list(shown.iter("b"))
