"""Write reports through the command line, and read back what is in them."""

import base64
import gzip
import json
import re

from ctxsim.analysis.words import dollars, tokens
from tests.check.project import cli

CLEARING = ("--trigger", "6k", "--keep", "2", "--clear-at-least", "3k")


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value), encoding="utf-8")
    return path


def report(path, *arguments):
    """Write a report to `path`, and return what `--json` printed beside it."""
    result = cli(*arguments, "--html", path, "--json")
    assert result.exit_code in (0, 1), result.stderr
    return json.loads(result.stdout)


def data_of(path):
    """Return the page's data, with each thread unpacked."""
    found = re.search(r'<script id="data" type="application/json">(.*?)</script>', path.read_text("utf-8"))
    data = json.loads(found[1])
    for thread in data["threads"]:
        thread |= json.loads(gzip.decompress(base64.b64decode(thread.pop("packed"))))
    return data


def everything_in(path):
    return path.read_text("utf-8") + json.dumps(data_of(path), ensure_ascii=False)


def assert_card(card, totals):
    """The card holds these totals, and shows them as the terminal would."""
    shown = {"cost_usd": dollars, "input_tokens": tokens, "peak_input_tokens": tokens}
    for key in (*shown, "cache_breaks", "compactions"):
        assert card[key] == [totals[key], shown.get(key, "{:,}".format)(totals[key])]
