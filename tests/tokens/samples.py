"""Small blocks and files for the tests of counting."""

import base64
import io

from PIL import Image


def text(words):
    return {"type": "text", "text": words}


def call(number, **arguments):
    return {"type": "tool_use", "id": f"call_{number}", "name": "look", "input": arguments}


def result(number, content):
    return {"type": "tool_result", "tool_use_id": f"call_{number}", "content": content}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def saved(kind, width, height, **options):
    """A blank picture as base64, in any format that Pillow writes."""
    file = io.BytesIO()
    Image.new("RGB", (width, height)).save(file, kind, **options)
    return base64.b64encode(file.getvalue()).decode()


def image(data):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def document(words, cited=False):
    source = {"type": "text", "media_type": "text/plain", "data": words}
    return {"type": "document", "source": source, "citations": {"enabled": cited}}


TOOL = {"name": "look", "description": "Look a word up.", "input_schema": {"type": "object"}}
