"""The report of many transcripts, on a phone, with markup in all that a transcript can name."""

import pytest
from playwright.sync_api import expect

from ctxsim.analysis.words import dollars
from tests.core.runs import clearing
from tests.html.browser import open_report, place_of
from tests.html.reports import report, save
from tests.tune.agents import body, step

MARKUP = "</script><img src=x onerror=alert(1)><a href='x'>`<b>`</a><!--{{7*7}}%{x}"
SCENARIO = "<a href=x>y"
FILE = "<img src=x onerror=alert(1)><a href=x>&amp;<"  # With the folder below, it spells </script>.


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    for count in range(2, 14):
        save(folder / f"logs/run-{count:02}.json", body([step(900, path=n) for n in range(count)]))
    hostile = body([step(900, MARKUP if n % 2 else "read", path=n) for n in range(20)])
    hostile["messages"][0]["content"] = MARKUP
    save(folder / "logs" / FILE / "script>.json", hostile)
    arguments = (
        folder / "logs",
        "-c",
        save(folder / f"{SCENARIO}.json", clearing(6000, keep=2)),
        "--include-text",
    )
    return folder / "report.html", report(folder / "report.html", "run", *arguments)


@pytest.fixture(scope="module")
def page(browser, written):
    with open_report(browser, written[0], 360, has_touch=True, is_mobile=True, color_scheme="dark") as page:
        yield page


def table(page):
    return page.locator(".transcripts tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.querySelectorAll('.text, data')].map(cell => cell.textContent))"
    )


def test_markup_stays_text(page):
    expect(page.locator("#thread option").first).to_contain_text(f"{FILE}/script>.json")
    expect(page.locator(".transcripts")).to_contain_text(f"{FILE}/script>.json")
    expect(page.locator("[data-by=tool]")).to_contain_text(MARKUP)
    expect(page.locator("#sentences")).to_contain_text(MARKUP)
    expect(page.locator(".spread")).to_contain_text(SCENARIO)
    page.locator("#step").fill("0")
    expect(page.locator("#blocks q")).to_have_text(MARKUP)
    page.evaluate("Plotly.Fx.hover('context', {xval: 3})")
    expect(page.locator("#context .hoverlayer")).to_contain_text(SCENARIO)
    page.locator(".spread").evaluate(
        """chart => Plotly.Fx.hover(chart, [
            {curveNumber: 1, pointNumber: chart.data[1].text.findIndex(text => text.includes("script"))}
        ])"""
    )
    expect(page.locator(".spread .hovertext")).to_contain_text("<a href=x>&amp;</script>.json")
    assert page.locator("img, a, b, iframe").count() == 0
    assert page.locator("script").count() == 3


def test_nothing_is_wider_than_the_phone(page):
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_tap_picks_a_request_and_brings_its_explanation_into_view(page):
    page.locator("#context").evaluate("chart => chart.scrollIntoView()")
    page.touchscreen.tap(*place_of(page, "#context", 4))
    expect(page.locator("#request h3")).to_have_text("Request 4")
    expect(page.locator("#request h3")).to_be_in_viewport()


def test_the_table_has_the_costs_of_the_json_and_sorts_and_filters(page, written):
    threads = zip(*(scenario["threads"] for scenario in written[1]["scenarios"]), strict=True)
    costs = {off["source"]: [off["totals"]["cost_usd"], on["totals"]["cost_usd"]] for off, on in threads}
    rows = [[name, *map(dollars, costs[name])] for name in sorted(costs, key=lambda name: -costs[name][0])]
    assert table(page) == rows[:10]
    page.click(".more button")
    assert table(page) == rows
    page.locator(".transcripts th button").last.click()
    extra = [costs[name][1] - costs[name][0] for name, *_ in table(page)]
    assert extra == sorted(extra, reverse=True)
    page.locator(".transcripts th button").first.click()
    assert table(page) == sorted(rows)
    page.fill("input[type=search]", "RUN-07")
    assert table(page) == [row for row in rows if "run-07" in row[0]]
    page.fill("input[type=search]", "")


def test_a_name_in_the_table_opens_that_transcript(page):
    page.click(".transcripts td button:has-text('run-09')")
    expect(page.locator("#thread option:checked")).to_contain_text("run-09.json (10 requests")
    expect(page.locator("#step")).to_have_attribute("max", "9")
    expect(page.locator("#context")).to_be_in_viewport()
