"""The report of one transcript, in a browser."""

import json
from itertools import accumulate

import pytest
from playwright.sync_api import expect

from ctxsim.cli.demo import TRANSCRIPT
from tests.check.project import cli
from tests.core.runs import clearing, compacting
from tests.html.browser import cards, click_request, open_report, place_of, traces
from tests.html.reports import assert_card, report, save
from tests.tune.agents import body

CONFIGS = [json.dumps(config) for config in (clearing(40_000, keep=10), compacting(60_000))]
CHARTS = ("#context", "#map", "#cost", "#balance")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "report.html"
    return path, report(path, "run", TRANSCRIPT, "-c", CONFIGS[0], "-c", CONFIGS[1])


@pytest.fixture(scope="module")
def opened(browser, written):
    with open_report(browser, written[0]) as page:
        yield page


@pytest.fixture
def page(opened):
    opened.locator("#courses button").nth(1).click()
    return opened


def requests_of(written, scenario):
    return written[1]["scenarios"][scenario]["threads"][0]["requests"]


def test_the_first_screen_has_the_verdict_and_the_figures_of_the_json(page, written):
    printed, shown = written[1], cards(page)
    assert printed["advice"].startswith(page.inner_text("h1"))
    for scenario in printed["scenarios"]:
        assert_card(shown[scenario["name"]], scenario["totals"])
    for scenario in printed["scenarios"][1:]:
        loss = scenario["loss"]["refetch_usd"] + scenario["loss"]["return_usd"]
        assert shown[scenario["name"]]["charge_usd"][0] == pytest.approx(loss)
    assert page.locator(".cards").evaluate("cards => cards.offsetTop + cards.offsetHeight") < 800


def test_the_foot_has_the_assumptions_and_the_date_of_the_prices(page, written):
    foot = page.inner_text("footer")
    assert all(note in foot for note in [*written[1]["assumptions"], written[1]["prices_date"]])


@pytest.mark.parametrize(("scenario", "trigger"), [(1, 40_000), (2, 60_000)])
def test_the_charts_draw_the_requests_of_the_json(page, written, scenario, trigger):
    page.locator("#courses button").nth(scenario).click()
    requests, off = requests_of(written, scenario), requests_of(written, 0)
    context, cost = traces(page, "#context"), traces(page, "#cost")
    assert context[written[1]["scenarios"][scenario]["name"]]["y"] == [r["input_tokens"] for r in requests]
    assert context["breaks"]["x"] == [r["index"] for r in requests if r["cache_break"]]
    assert context["compactions"]["x"] == [r["index"] for r in requests if r["compaction"]]
    cleared = [sum(edit["cleared_tool_uses"] for edit in r["applied_edits"]) for r in requests]
    assert context["clears"]["x"] == [n for n in range(1, len(cleared)) if cleared[n] > cleared[n - 1]]
    assert page.locator("#context").evaluate("chart => chart.layout.shapes[0].y0") == trigger
    expect(page.locator("#context")).to_contain_text("window 1M")
    for part in ("cache_read", "cache_write", "uncached", "output"):
        assert cost[part.replace("_", " ")]["y"] == [r["cost_parts_usd"][part] for r in requests]
    running = accumulate(a["cost_usd"] - b["cost_usd"] for a, b in zip(requests, off, strict=True))
    assert traces(page, "#balance")["difference"]["y"] == pytest.approx(list(running), abs=1e-7)
    for chart, mark in zip(CHARTS, ("path.js-line", ".hm image", ".bars path", "path.js-line"), strict=True):
        expect(page.locator(f"{chart} {mark}").first).to_be_attached()


def test_the_map_shows_blocks_written_again_at_each_break_and_only_there(page, written):
    rewritten = 2  # Its place in the map's key.
    columns = zip(*traces(page, "#map")["heatmap"]["z"], strict=True)
    assert [rewritten in column for column in columns] == [
        bool(r["cache_break"]) for r in requests_of(written, 1)
    ]
    expect(page.locator("#map-key li")).to_have_text(["cached", "first written", "written again", "cleared"])
    page.locator("#courses button").nth(2).click()
    expect(page.locator("#map-key")).to_contain_text("summarised")


def test_a_click_on_any_chart_gives_what_explain_gives(page):
    explained = json.loads(cli("explain", TRANSCRIPT, "-c", CONFIGS[0], "--json").stdout)["requests"]
    for chart, request in zip(CHARTS, (0, 28, 71, 45), strict=True):
        click_request(page, chart, request)
        expect(page.locator("#request h3")).to_have_text(f"Request {request}")
        assert page.locator("#sentences li").all_inner_texts() == explained[request]["sentences"]
    page.click("#next")
    assert page.locator("#sentences li").all_inner_texts() == explained[46]["sentences"]


def test_the_map_names_the_block_under_the_pointer(page):
    click_request(page, "#map", 5, depth=0.02)
    expect(page.locator("#cell")).to_have_text("Request 5: system prompt and tools, 14k tokens: cached.")


def test_dragging_across_one_chart_zooms_them_all(page):
    page.locator("#context").scroll_into_view_if_needed()
    page.mouse.move(*place_of(page, "#context", 20))
    page.mouse.down()
    page.mouse.move(*place_of(page, "#context", 40), steps=3)
    page.mouse.up()
    expect(page.locator("#unzoom")).to_be_visible()
    assert traces(page, "#cost")["output"]["x"] == list(range(20, 41))
    click_request(page, "#map", 33)
    expect(page.locator("#request h3")).to_have_text("Request 33")
    page.click("#unzoom")
    assert len(traces(page, "#cost")["output"]["x"]) == 72


def test_what_fills_the_window_adds_up_to_the_breakdown_of_the_json(page, written):
    for by in ("kind", "tool"):
        expected = {}
        for part in written[1]["breakdown"]:
            if part[by] and part["tokens_sent"] > 0:
                expected[part[by]] = expected.get(part[by], 0) + part["tokens_sent"]
        rows = page.locator(f"[data-by={by}] tbody tr").evaluate_all(
            "rows => rows.map(row => [row.cells[0].innerText.trim(), +row.querySelector('data').value])"
        )
        assert dict(rows) == expected


def test_the_charts_follow_the_colour_scheme_and_the_width(page):
    ink = "chart => chart.layout.font.color"
    light = page.locator("#context").evaluate(ink)
    page.emulate_media(color_scheme="dark")
    page.wait_for_function(f"light => ({ink})(document.querySelector('#context')) !== light", arg=light)
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.querySelector('#map svg').clientWidth < 360")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.emulate_media(color_scheme="light")
    page.set_viewport_size({"width": 1280, "height": 800})


def test_one_request_to_an_unpriced_model_is_drawn_without_dollars(browser, tmp_path):
    report(tmp_path / "r.html", "run", save(tmp_path / "a.json", body([], model="some-other-model")))
    with open_report(browser, tmp_path / "r.html") as page:
        assert cards(page)["off"]["cost_usd"] == [None, "unpriced"]
        expect(page.locator("#context .point").first).to_be_visible()
        expect(page.locator("#cost")).to_be_hidden()
        expect(page.locator("#cost-note")).to_contain_text("No price is known")
