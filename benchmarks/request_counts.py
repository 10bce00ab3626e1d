"""Compare `count_tokens` with what the API recorded.

    python benchmarks/request_counts.py DATA_FOLDER

A row is comparable if the recording holds all that the server counted, and its usage is of one sampling pass.
"""

import argparse
import gzip
import json
import re
from pathlib import Path

import numpy as np

import ctxsim
from ctxsim.models import FAMILIES, get_model

CLIENT_TOOLS = re.compile(r"custom|(bash|text_editor|memory)_.*|computer_(20250124|20251124)")
SERVER_BLOCKS = re.compile(r"server_tool_use|mcp_tool_use|container_upload|.*_tool_result")
INPUT_KEYS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
SHORTEST_REAL_SIGNATURE = 100


def read_rows(folder):
    with gzip.open(folder / "recordings" / "exchanges.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def nested_blocks(content):
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, dict):
            yield block
            yield from nested_blocks(block.get("content"))


def hides_its_size(block):
    kind, source = block.get("type", ""), block.get("source")
    if kind in ("thinking", "redacted_thinking"):
        return len(block.get("signature") or block.get("data") or "") < SHORTEST_REAL_SIGNATURE
    if isinstance(source, dict):
        return source.get("type") in ("url", "file") or source.get("media_type") == "application/pdf"
    return bool(SERVER_BLOCKS.fullmatch(kind))


def is_one_pass(response):
    usage = response["usage"]
    return not (
        any((usage.get("server_tool_use") or {}).values())
        or [entry["type"] for entry in usage.get("iterations") or []] not in ([], ["message"])
        or (response.get("context_management") or {}).get("applied_edits")
    )


def is_comparable(row):
    request = row["request"]
    return (
        is_one_pass(row["response"])
        and not (row.get("scrubbed") or request.get("mcp_servers") or request.get("container"))
        and all(CLIENT_TOOLS.fullmatch(tool.get("type") or "custom") for tool in request.get("tools") or [])
        and not any(map(hides_its_size, nested_blocks(request["messages"])))
    )


def errors(rows):
    """Give each row's error as a share of its recorded total. A refusal raises."""
    recorded = np.array([sum(row["response"]["usage"].get(key) or 0 for key in INPUT_KEYS) for row in rows])
    counted = np.array([ctxsim.count_tokens(**row["request"]).input_tokens for row in rows])
    return np.abs(counted - recorded) / np.maximum(recorded, 1)


def report(name, rows):
    error = errors(rows)
    print(
        f"{name:<24}{len(rows):>5} rows  exact {np.mean(error == 0):6.1%}"
        f"  within 1% {np.mean(error <= 0.01):6.1%}  median {np.median(error):6.2%}"
        f"  p95 {np.percentile(error, 95):6.2%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    rows = read_rows(parser.parse_args().folder)
    comparable = [row for row in rows if is_comparable(row)]
    report("comparable", comparable)
    for family in FAMILIES:
        report(
            f"  family {family}",
            [row for row in comparable if get_model(row["request"]["model"]).family == family],
        )
    report("not comparable", [row for row in rows if not is_comparable(row)])


if __name__ == "__main__":
    main()
