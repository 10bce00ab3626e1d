"""Measure the HTML report: its size, the time that it adds to a command, and the time to draw it.

    python -m benchmarks.html_report DATA_FOLDER [--screenshots FOLDER]
    python -m benchmarks.html_report --picture docs/report.png

The goals are for `run` on the whole `claude-code` folder: under 10 MB, 5 s more than without the report,
and drawn in 3 s. Times are by the clock, and the best of three. Drawing runs from navigation to the last
chart, in a fresh page of headless Chromium.
"""

import argparse
import io
import json
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.timing import run_ctxsim
from tests.html.browser import click_request, launch, open_report
from tests.tune.agents import body, reads

REPEATS = 3
VIEWS = {"light": (1280, "light"), "dark": (1280, "dark"), "phone": (390, "light")}


def commands(data, scratch):
    logs = data / "transcripts/claude-code"
    (scratch / "long.json").write_text(json.dumps(body(reads(4999, 100))))
    (scratch / "many").mkdir()
    for number in range(2000):
        (scratch / f"many/{number}.json").write_text(json.dumps(body(reads(2 + number % 17, 400))))
    return {
        "run, claude-code folder": ("run", logs),
        "run, its longest log": ("run", logs / "opus5-559k.jsonl"),
        "run, a short log": ("run", logs / "sonnet4-thinking-v1.jsonl"),
        "run, 5,000 requests": ("run", scratch / "long.json"),
        "run, 2,000 transcripts": ("run", scratch / "many", "--trigger", "4k", "--clear-at-least", "2k"),
        "tune, claude-code folder": ("tune", logs),
    }


def drawing_seconds(browser, path):
    with open_report(browser, path) as page:
        return int(page.get_attribute("body", "data-drawn-ms")) / 1000


def measure(data, screenshots, scratch, browser):
    print(f"{'':26}{'MB':>6}{'command s':>11}{'report adds s':>15}{'drawn in s':>12}")
    path = scratch / "report.html"
    for number, (name, command) in enumerate(commands(data, scratch).items()):
        plain, _ = run_ctxsim(*command, repeats=REPEATS)
        whole, _ = run_ctxsim(*command, "--html", path, repeats=REPEATS)
        drawn = min(drawing_seconds(browser, path) for _ in range(REPEATS))
        print(
            f"{name:26}{path.stat().st_size / 1e6:6.1f}{plain:11.1f}{whole - plain:15.1f}{drawn:12.1f}",
            flush=True,
        )
        for view, (width, scheme) in VIEWS.items() if screenshots else ():
            with open_report(browser, path, width, color_scheme=scheme) as page:
                page.screenshot(path=screenshots / f"{number}-{view}.png", full_page=True)


def picture(target, scratch, browser):
    """Save the demo's report, from its top to the end of the context map."""
    run_ctxsim("demo", "--html", scratch / "demo.html")
    with open_report(browser, scratch / "demo.html", 1140, device_scale_factor=1.5) as page:
        click_request(page, "#context", 28)
        page.mouse.move(0, 0)
        page.evaluate("scrollTo(0, 0)")
        chart = page.locator("#map").bounding_box()
        height = round(chart["y"] + chart["height"]) + 12
        page.set_viewport_size({"width": 1140, "height": height})
        shot = Image.open(io.BytesIO(page.screenshot()))
    shot.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1, dither=0).save(
        target, optimize=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("data", type=Path, nargs="?")
    job.add_argument("--picture", type=Path, help="only make the README's picture")
    parser.add_argument("--screenshots", type=Path, help="also save each report, light, dark and on a phone")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, launch() as browser:
        if arguments.picture:
            picture(arguments.picture, Path(scratch), browser)
        else:
            measure(arguments.data, arguments.screenshots, Path(scratch), browser)


if __name__ == "__main__":
    main()
