"""Compare `count_text` with ctok, for accuracy and for speed.

    python benchmarks/text_counts.py DATA_FOLDER

The text is every distinct string in the folder's JSON transcripts, apart from ids, signatures and base64.
Speed is CPU time in a fresh process with one thread, one call for each text, loading the vocabulary included.
"""

import argparse
import json
import multiprocessing
import random
import time
from contextlib import suppress
from pathlib import Path

import ctok

FAMILIES = {"3.0": ("claude-sonnet-4-6", 7), "4.7": ("claude-opus-4-7", 11), "4.8": ("claude-opus-5-5", 6)}
PROSE = Path(__file__).parent.parent / "tests" / "tokens" / "prose.json"
ASCII_PARTS = [*map(chr, range(128)), *"''''      \n\n", "s", "ll", "re", "the", "The", "HTTP", "\n" * 14]
RANDOM_TEXTS = 20_000


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def transcript_texts(folder):
    texts = {}
    for path in sorted(path for path in (folder / "transcripts").rglob("*.*") if path.is_file()):
        content = path.read_bytes()
        for document in content.splitlines() if path.suffix == ".jsonl" else [content]:
            with suppress(ValueError):
                texts.update(dict.fromkeys(text for text in strings(json.loads(document)) if " " in text))
    return list(texts)


def with_ctok(texts, family):
    started = time.process_time()
    counts = [ctok.token_count(text, family) - FAMILIES[family][1] for text in texts]
    return counts, time.process_time() - started


def with_ctxsim(texts, family):
    import tokenizers

    from ctxsim.tokens import count_text

    tokenizers.set_max_threads(1)
    started = time.process_time()
    counts = [count_text(text, FAMILIES[family][0]) for text in texts]
    return counts, time.process_time() - started


def cold(count, texts, family):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(count, (texts, family))


def report(name, texts, family, timed=False):
    ours, our_seconds = cold(with_ctxsim, texts, family)
    theirs, their_seconds = cold(with_ctok, texts, family)
    unequal = [text for text, a, b in zip(texts, ours, theirs, strict=True) if a != b]
    print(
        f"{family}  {name}: {len(unequal)} of {len(texts):,} texts differ "
        f"({sum(map(str.isascii, unequal))} ASCII), total {sum(ours) / sum(theirs) - 1:+.4%}"
    )
    if timed:
        millions = sum(map(len, texts)) / 1e6
        print(
            f"{family}  speed on {millions:.1f}M characters: {millions / our_seconds:.1f}M a second, "
            f"{their_seconds / our_seconds:.0f} times ctok's {millions / their_seconds:.2f}M"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every Nth text, as ctok is slow")
    arguments = parser.parse_args()
    texts = transcript_texts(arguments.folder)[:: arguments.every]
    generator = random.Random(0)
    noise = ["".join(generator.choices(ASCII_PARTS, k=generator.randint(1, 12))) for _ in range(RANDOM_TEXTS)]
    for family in FAMILIES:
        report("random ASCII", noise, family)
        report("prose in other scripts", list(json.loads(PROSE.read_bytes()).values()), family)
        report("transcripts", texts, family, timed=True)


if __name__ == "__main__":
    main()
