"""Comments and messages send readers to docs/accuracy.md, so it has to define all that they cite."""

import json
import re
from pathlib import Path

from msgspec.structs import asdict

from ctxsim.config import DEFAULT_RULES

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "accuracy.md").read_text(encoding="utf-8")


def test_every_cited_rule_is_defined():
    files = [*(ROOT / "ctxsim").rglob("*.py"), *(ROOT / "docs").glob("*.md")]
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    cited = set(re.findall(r"\b[THCKMVNQ][1-9]\d?\b", text))
    assert {"T3", "C7", "Q14"} <= cited <= set(re.findall(r"^\| (\w\d+) \|", PAGE, re.MULTILINE))


def test_every_setting_is_listed_with_its_default():
    for name, default in asdict(DEFAULT_RULES).items():
        assert f"| {name} | {json.dumps(default)} |" in PAGE.replace("`", "")
