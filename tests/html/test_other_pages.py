"""The reports of `tune` and `check`, and of a log that did editing of its own, in a browser."""

import json

from playwright.sync_api import expect

from ctxsim.cli.demo import TRANSCRIPT
from tests.check.project import Project, clearing
from tests.core import runs
from tests.html.browser import cards, open_report, traces
from tests.html.reports import assert_card, data_of, report, save
from tests.tune.agents import body, reads


def test_a_tuning_shows_its_pick_grid_and_frontier_and_copies_its_config(browser, tmp_path):
    tuning = report(tmp_path / "r.html", "tune", TRANSCRIPT)
    pick, grid = tuning["recommended"], tuning["grid"]
    with open_report(browser, tmp_path / "r.html", permissions=["clipboard-read", "clipboard-write"]) as page:
        assert tuning["verdict"].startswith(page.inner_text("h1"))
        assert_card(cards(page)["off"], tuning["off"]["totals"])
        assert_card(cards(page)["pick"], pick["totals"])
        assert max(traces(page, "#context")["pick"]["y"]) == pick["totals"]["peak_input_tokens"]

        heatmap, ratios = traces(page, "#grid")["heatmap"], [r for row in grid["cost_vs_off"] for r in row]
        shades = [shade for row in heatmap["z"] for shade in row]
        assert heatmap["zmin"] == -heatmap["zmax"]  # So "off" is the middle colour.
        assert [(s > 0, s < 0) for s in shades] == [(r > 1, r < 1) for r in ratios]
        row, column = grid["centre"]
        assert heatmap["text"][row][column] == f"{pick['cost_vs_off'] - 1:.0%}"
        expect(page.locator("#grid .heatmap-label")).to_have_count(len(ratios))

        (frontier,) = traces(page, "#frontier").values()
        assert frontier["x"] == [point["totals"]["peak_input_tokens"] for point in tuning["frontier"]]
        assert tuning["frontier"][frontier["marker"]["symbol"].index("star")] == pick

        page.locator(".copy").first.click()
        expect(page.locator(".copy").first).to_have_text("Copied")
        assert json.loads(page.evaluate("navigator.clipboard.readText()")) == pick["config"]


def test_a_tuning_that_leaves_it_off_has_nothing_to_copy(tmp_path):
    tuning = report(tmp_path / "r.html", "tune", save(tmp_path / "a.json", body(reads(3, 100))))
    assert tuning["recommended"]["config"] is None
    assert '<div class="paste">' not in (tmp_path / "r.html").read_text("utf-8")
    assert (
        data_of(tmp_path / "r.html")["threads"][0]["courses"][0]["cost"]
        == tuning["off"]["totals"]["cost_usd"]
    )


def test_a_failed_check_comes_first_and_leads_to_the_request_at_fault(browser, tmp_path):
    project = Project(tmp_path)
    project.write("eager.json", clearing(at_least=1000))
    tables = [
        f"[[check]]\nname = '{name}'\nconfig = '{config}'\ntranscripts = ['traces/*']\nmax_cache_breaks = 3\n"
        for name, config in (("calm", "context.json"), ("eager", "eager.json"))
    ]
    printed = report(tmp_path / "r.html", "check", project.write("ctxsim.toml", "".join(tables)))
    failure = next(one for one in printed["checks"][1]["assertions"] if not one["passed"])
    with open_report(browser, tmp_path / "r.html") as page:
        expect(page.locator("h1")).to_have_text("1 of 2 checks failed.")
        expect(page.locator(".check h2")).to_have_text(["eager failed", "calm passed"])
        for check in printed["checks"]:
            shown = cards(page, f"[data-check={check['name']}]")
            assert_card(shown["checked"], check["totals"])
            assert_card(shown["off"], check["off"])
        expect(page.locator(".assertions").first).to_contain_text(failure["summary"])

        page.click("[data-fleet='1'] td button:has-text('short.json')")
        expect(page.locator("#thread option:checked")).to_contain_text("calm: short.json")
        page.click(".assertions button")
        expect(page.locator("#thread option:checked")).to_contain_text("eager: long.json")
        expect(page.locator("#request h3")).to_have_text(f"Request {failure['place']['request']}")
        expect(page.locator("#sentences")).to_contain_text("Cache break (tool results cleared)")


def test_what_a_log_recorded_is_drawn_without_a_map(browser, tmp_path):
    edit = {"type": runs.CLEAR, "cleared_tool_uses": 1, "cleared_input_tokens": 9000}
    lines = [
        runs.exchange(
            number,
            runs.body(number, context_management=runs.clearing(35_000)),
            runs.usage(size),
            context_management={"applied_edits": [edit] * (number == 2)},
        )
        for number, size in enumerate([20_000, 30_000, 40_000 - runs.FREED])
    ]
    log = runs.save_lines(tmp_path / "a.jsonl", lines)
    recorded = report(tmp_path / "r.html", "run", log)["scenarios"][-1]
    with open_report(browser, tmp_path / "r.html") as page:
        assert_card(cards(page)["as recorded"], recorded["totals"])
        page.click("#courses button:has-text('as recorded')")
        sizes = [request["input_tokens"] for request in recorded["threads"][0]["requests"]]
        assert traces(page, "#context")["as recorded"]["y"] == sizes
        expect(page.locator("#map")).to_be_hidden()
        expect(page.locator("#sentences")).to_contain_text("The log records")
