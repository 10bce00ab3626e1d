"""Loop LiteLLM's clearing over each request of a conversation. `peers.py` runs this, with JSON in and out."""

import json
import os
import sys
import time

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Or importing it fetches a price list.

from litellm import token_counter
from litellm.llms.anthropic.messages.context_management.editors.clear_tool_uses import (
    apply_clear_tool_uses_20250919 as clear,
)

job = json.load(sys.stdin)
model, messages = job["model"], job["messages"]
requests = [messages[:end] for end in range(1, len(messages) + 1, 2)]
sizes = [token_counter(model=model, messages=sent) for sent in requests]  # This also loads its tokenizer.
started = time.process_time()
edits = [
    clear(model=model, messages=sent, tools=None, system=None, edit_spec=job["edit"])[1] for sent in requests
]
seconds = time.process_time() - started
cleared = [edit["cleared_tool_uses"] if edit else 0 for edit in edits]
json.dump({"seconds": seconds, "cleared": cleared, "sizes": sizes}, sys.stdout)
