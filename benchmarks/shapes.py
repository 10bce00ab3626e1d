"""Made-up transcripts of awkward shapes, each at any scale. No two texts in one are alike."""

import base64
import io
import json
import random
import string

from PIL import Image

MODEL = "claude-opus-5-5"
_RANDOM = random.Random(0)
_WORDS = ["".join(_RANDOM.choices(string.ascii_lowercase, k=_RANDOM.randint(2, 9))) for _ in range(5000)]
_IDEOGRAPHS = [chr(code) for code in range(0x4E00, 0x5A00)]


def prose(characters):
    return " ".join(_RANDOM.choices(_WORDS, k=characters // 7 + 1))


def picture():
    file = io.BytesIO()
    Image.frombytes("L", (200, 150), _RANDOM.randbytes(200 * 150)).save(file, "PNG")
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(file.getvalue()).decode()}
    return [{"type": "image", "source": source}]


def turn(number, results):
    """Return a reply that makes one call for each of `results`, and the message that answers it."""
    ids = [f"toolu_{number}_{place}" for place in range(len(results))]
    calls = [{"type": "tool_use", "id": id, "name": "read", "input": {"path": f"{id}.txt"}} for id in ids]
    answers = [
        {"type": "tool_result", "tool_use_id": id, "content": result}
        for id, result in zip(ids, results, strict=True)
    ]
    return [{"role": "assistant", "content": calls}, {"role": "user", "content": answers}]


def body(turns):
    """Return a request body, and so a transcript without usage, from each turn's results."""
    messages = [{"role": "user", "content": prose(200)}]
    messages += [message for number, results in enumerate(turns) for message in turn(number, results)]
    return {"model": MODEL, "max_tokens": 1024, "cache_control": {"type": "ephemeral"}, "messages": messages}


def rewound_log(rewinds):
    """Return a Claude Code log whose user takes back every other turn."""
    lines, size = [], 20_000

    def add(parent, message):
        lines.append({"type": message["role"], "uuid": str(len(lines)), "parentUuid": parent})
        lines[-1] |= {"sessionId": "s", "message": message}
        return lines[-1]["uuid"]

    kept = None
    for number in range(2 * rewinds):
        asked = add(kept, {"role": "user", "content": prose(200)})
        usage = {"input_tokens": 3, "cache_read_input_tokens": size, "cache_creation_input_tokens": 150}
        reply = {"id": f"msg_{number}", "role": "assistant", "model": MODEL, "stop_reason": "end_turn"}
        reply |= {"content": [{"type": "text", "text": prose(200)}], "usage": usage | {"output_tokens": 75}}
        answered = add(asked, reply)
        if number % 2 == 0:
            kept, size = answered, size + 150
    return "".join(json.dumps(line) + "\n" for line in lines)


# Each takes the scale: 1 for a usual input and 10 for ten times that.
BODIES = {
    "tiny": lambda scale: body([[prose(500)] for _ in range(2 * scale)]),
    "100 calls, no usage": lambda scale: body([[prose(3000)] for _ in range(100 * scale)]),
    "500 tiny calls": lambda scale: body([[prose(60)] for _ in range(500 * scale)]),
    "one 0.5 MB result": lambda scale: body([[prose(500_000 * scale)], *[[prose(500)] for _ in range(5)]]),
    "50 parallel calls": lambda scale: body([[prose(500) for _ in range(50 * scale)] for _ in range(5)]),
    "50 images": lambda scale: body([[picture()] for _ in range(50 * scale)]),
    "100 calls in Chinese": lambda scale: body(
        [["".join(_RANDOM.choices(_IDEOGRAPHS, k=1000))] for _ in range(100 * scale)]
    ),
}


def save_inputs(folder, scale):
    """Write every shape into `folder`, and return each one's path by name."""
    paths = {name: folder / f"{number}.json" for number, name in enumerate(BODIES)}
    for name, path in paths.items():
        path.write_text(json.dumps(BODIES[name](scale)))
    paths["20 rewinds"] = folder / "rewound.jsonl"
    paths["20 rewinds"].write_text(rewound_log(20 * scale))
    paths["300 small files"] = folder / "small"
    paths["300 small files"].mkdir()
    for number in range(300 * scale):
        (folder / "small" / f"{number}.json").write_text(json.dumps(BODIES["tiny"](2)))
    return paths
