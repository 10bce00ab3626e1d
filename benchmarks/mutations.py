"""Break each of the engine's rules in turn, on a temporary copy of the tree, and see tests/proof fail.

    python benchmarks/mutations.py [RULE ...]

Exits 1 if a mutant survives, or if the code that it replaces is no longer there.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# By file: the rule, what goes wrong, the code, and what replaces it.
# fmt: off
MUTANTS = {
    "engine/decide.py": [
        ("T3", "fires at the trigger", "(level - 0.5)", "(level + 0.5)"),
        ("T3", "tests the unedited level", 'self.rules.trigger_level == "edited"', "False"),
        ("T4", "keeps one more", "None] - self.keep", "None] - self.keep - 1"),
        ("T4", "keep 0 spares the newest", "if rules.keep_zero_clears_newest", "if False"),
        ("T7", "the gate is strict", "rows, batch.clear_at_least)", "rows, batch.clear_at_least + 1)"),
        ("T7", "the gate is ignored", "-np.inf if in_batches else", "-np.inf if True else"),
        ("T7", "clears in batches", 'self.rules.clear_at_least == "batches"', "True"),
        ("H6", "the trigger sees old thinking", "or rules.trigger_sees_thinking_cleared", "or False"),
        ("C1", "compacts at the trigger", "np.greater(size,", "np.greater_equal(size,"),
        ("C2", "a block hides nothing", "layout.summaries.get(row)", "None"),
        ("M2", "no warning at the trigger", "np.less_equal(level", "np.less(level"),
        ("M2", "warns from 80%", "self.rules.warning_from", "0.8"),
        ("M2", "warns while compacting", "out.warned &= ~summary.out.by_server", "pass"),
    ],
    "engine/plan.py": [
        ("T5", "tiny results count", "(~tiny | covers_input)", "(~tiny | tiny)"),
        ("T5", "a covered input does not count", "(~tiny | covers_input)", "~tiny"),
        ("T5", "tiny is in characters", 'rules.tiny_result_unit == "bytes"', "False"),
        ("T6", "exclusions are ignored", " & ~_named(layout, policy.exclude_tools)", ""),
        ("T8", "inputs free nothing", "_prefix_sums(results + inputs)", "_prefix_sums(results)"),
        ("T12", "a larger placeholder", "layout.clearable[result] -", "layout.clearable[result] - 1 -"),
        ("T13", "a cleared input breaks nothing", "np.where(clears_input, call, result)", "result"),
        ("T14", "server tools are spared", "(rules.clears_server_tools |", "(False |"),
        ("H4", "every model keeps thinking", "return layout.dropped_by_default", "return 0 * layout.end"),
        ("C4", "no fixed cost", "layout.size + fixed,", "layout.size + 0.0,"),
        ("C5", "no frame round the summary", "SUMMARY_FRAME_TOKENS = 4", "SUMMARY_FRAME_TOKENS = 0"),
        ("C7", "clearing starts at the summary", "self.what_if.rules.resends_compacted", "False"),
        ("C11", "every model compacts", "policy.compacts and model.compacts", "policy.compacts"),
    ],
    "engine/passes.py": [
        ("C4", "no instruction", "plan.instruction[row]", "0"),
        ("M2", "the warning is free", "+= what_if.rules.warning_tokens", "+= 0"),
    ],
    "engine/cache.py": [
        ("C6", "the summary is read at once", "plan.policy.pauses", "True"),
        ("C8", "a pause changes nothing", "plan.policy.pauses", "False"),
        ("T13", "a clear breaks nothing", "then.absent.take(writer, axis=0) ==", "0 <="),
        ("T13", "clean entries are lost", "intact = _is_clean(", "intact = False & _is_clean("),
        ("T13", "an empty input breaks the cache", "if (results < uses).any():", "if False:"),
        ("C8", "a summary swallows its mark", "place[:, None] + plan.policy.pauses", "place[:, None]"),
        ("H5", "dropping thinking breaks nothing", "(then == now) | as_logged", "True"),
        ("C6", "entries outlive a summary", "then.hidden.take(writer, axis=0) ==", "0 <="),
        ("cache 5", "no minimum", "sizes < lookups.min_tokens[lookups.row[small], None]", "sizes < 0"),
        ("cache 7", "no hour in the head", "np.maximum(hour, lookups.head_hour[:, None], out=hour)", "pass"),
    ],
    "engine/lookup.py": [
        ("cache 1", "models share a cache", "model = layout.models[row].id", 'model = ""'),
        ("cache 4", "looks back 19", "LOOKBACK_POSITIONS = 20", "LOOKBACK_POSITIONS = 19"),
        ("cache 4", "looks back 21", "LOOKBACK_POSITIONS = 20", "LOOKBACK_POSITIONS = 21"),
        ("cache 4", "each call is a position", "counts[1:] &= ~(", "_ = ~("),
        ("cache 6", "expires at the TTL", "stored.touched <= stored.ttl", "stored.touched < stored.ttl"),
        ("cache 6", "a read does not renew", "            stored.touched = self.now\n", "            pass\n"),
        ("cache 6", "an hour is five minutes", "True: 3600.0", "True: 300.0"),
    ],
    "engine/prices.py": [
        ("price", "one rate for all writes", "* write_1h +", "* write_5m +"),
    ],
    "engine/reasons.py": [
        ("T10", "reports blocks, not turns", "turns[plan.dropped]", "plan.dropped"),
    ],
    "trace/turns.py": [
        ("H1", "keeps one more turn", "turn) - (keep - 1)", "turn) - keep"),
        ("H2", "results open a turn", " & (kinds != Kind.RESULT)", ""),
        ("H3", "every turn takes a slot", "if every_turn_takes_a_slot or", "if True or"),
    ],
    "trace/blocks.py": [
        ("T5", "tiny ends at 45", "TINY_RESULT_LENGTH = 46", "TINY_RESULT_LENGTH = 45"),
        ("T5", "tiny ends at 47", "TINY_RESULT_LENGTH = 46", "TINY_RESULT_LENGTH = 47"),
        ("T5", "empty is tiny", "0 < len(text) <=", "len(text) <="),
    ],
    "trace/marks.py": [
        ("cache 1", "the head is not in the key", "Caching(prefix,", "Caching(0,"),
        ("cache 8", "the tail is cached", " - after - sizes.tail[position]", " - after"),
    ],
    "trace/prepare.py": [
        ("T2", "only requests are stops", "sorted(stops.difference(segment.ends))", "[]"),
        ("T2", "each result is a stop", 'what_if.rules.stops == "result"', "True"),
    ],
}
# fmt: on


def run_proof(tree: Path) -> subprocess.CompletedProcess[str]:
    options = ["-xq", "--tb=no", "-p", "no:cacheprovider", "--hypothesis-profile=unshrunk"]
    return subprocess.run(
        [sys.executable, "-m", "pytest", "tests/proof", *options],
        cwd=tree,
        env=os.environ | {"PYTHONPATH": str(tree), "PYTHONDONTWRITEBYTECODE": "1", "COLUMNS": "300"},
        capture_output=True,
        text=True,
    )


def try_mutant(tree: Path, file: str, old: str, new: str) -> str:
    """Return "caught" only where an assertion failed: a mutant that crashes shows nothing."""
    path = tree / "ctxsim" / file
    source = path.read_text(encoding="utf-8")
    if old not in source:
        return "stale"
    path.write_text(source.replace(old, new, 1), encoding="utf-8")
    result = run_proof(tree)
    path.write_text(source, encoding="utf-8")
    if result.returncode == 0:
        return "survived"
    return "caught" if "assert" in result.stdout.lower() else "crashed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rules", nargs="*", metavar="RULE", help="only the rules that start like this")
    wanted = tuple(parser.parse_args().rules) or ("",)
    tally: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder)
        for name in ("ctxsim", "tests"):
            shutil.copytree(ROOT / name, tree / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", tree)
        if (unbroken := run_proof(tree)).returncode:
            sys.exit(f"The tests fail with nothing broken:\n{unbroken.stdout}")
        for file, mutants in MUTANTS.items():
            for rule, fault, old, new in mutants:
                if rule.startswith(wanted):
                    outcome = try_mutant(tree, file, old, new)
                    tally[outcome] += 1
                    print(f"{outcome:9} {rule:8} {fault}", flush=True)
    print(f"{tally['caught']} of {tally.total()} caught")
    return int(tally["caught"] < tally.total())


if __name__ == "__main__":
    sys.exit(main())
