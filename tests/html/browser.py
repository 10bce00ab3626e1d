"""Open a report in headless Chromium, and note all that it should not do."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def launch():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)


@contextmanager
def open_report(browser, path, width=1280, **options):
    """Yield the page once it is drawn. Fail on any console message, error, dialog or request."""
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
    faults = []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda sent: sent.url == path.as_uri() or faults.append(sent.url))
    try:
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn-ms]")
        yield page
    finally:
        page.close()
        assert not faults, faults


def click_request(page, chart, request, depth=0.5):
    """Click where Plotly itself has drawn a request."""
    page.locator(chart).evaluate("chart => chart.scrollIntoView({block: 'center'})")
    page.mouse.click(*place_of(page, chart, request, depth))


def place_of(page, chart, request, depth=0.5):
    low, high = page.locator(chart).evaluate("chart => chart.layout.xaxis.range")
    box = page.locator(f"{chart} .nsewdrag").bounding_box()
    return box["x"] + box["width"] * (request - low) / (high - low), box["y"] + box["height"] * depth


def traces(page, chart):
    """Return the traces of a chart by name."""
    drawn = page.locator(chart).evaluate("chart => JSON.parse(JSON.stringify(chart.data))")
    return {trace.get("name", trace.get("type")): trace for trace in drawn}


def cards(page, within="main"):
    """Return each card's figures by scenario and key: the value behind each, and the text that is shown."""
    return page.locator(f"{within} .card").evaluate_all(
        """cards => Object.fromEntries(cards.map(card => [card.dataset.scenario, Object.fromEntries(
            [...card.querySelectorAll("data")]
                .map(data => [data.dataset.figure, [JSON.parse(data.value), data.innerText]])
        )]))"""
    )
