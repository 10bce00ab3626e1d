import msgspec
import pytest

from ctxsim.models import get_model
from ctxsim.tokens import Head, count_head, count_text, head_marks, head_tokens, memory_tool_tokens
from tests.tokens.samples import TOOL, text

MODELS = [get_model(name) for name in ("claude-haiku-4-5", "claude-sonnet-4-6", "claude-opus-4-7", None)]
MEMORY = {"type": "memory_20250818", "name": "memory"}
SYSTEM = "You answer briefly."
FIVE_MINUTES = {"cache_control": {"type": "ephemeral"}}
ONE_HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
BODY = {
    "tools": [{**TOOL, **ONE_HOUR}, {**TOOL, "name": "other"}],
    "system": [{**text(SYSTEM), **FIVE_MINUTES}, text(" Today is Monday.")],
    "tool_choice": {"type": "tool", "name": "look"},
    "thinking": {"type": "enabled", "budget_tokens": 2000},
    "output_config": {"format": {"type": "json_schema", "schema": {"type": "object"}}},
}


def tiers(body, model):
    return head_tokens(count_head(body, model.family), model)


def test_an_empty_body_is_the_frame_alone():
    body = {"model": "any", "max_tokens": 5, "tools": [], "system": "", "context_management": {"edits": []}}
    assert count_head(body, "4.8") == Head()
    assert [head_tokens(Head(), model) for model in MODELS] == [(0, 0, 7), (0, 0, 7), (0, 0, 11), (0, 0, 6)]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.id)
class TestOnEachModel:
    def test_tools_and_system_fall_in_their_tiers(self, model):
        spelled = '{"description": "Look a word up.", "name": "look", "parameters": {"type": "object"}}'
        definition = count_text(f"<function>{spelled}</function>", model.id)
        tools, system, _ = tiers({"tools": [TOOL], "system": SYSTEM}, model)
        assert (tools, system) == (model.tool_prompt[0] + 1 + definition, count_text(SYSTEM, model.id))

    def test_a_mark_is_the_size_of_what_precedes_it(self, model):
        first_tool = tiers({**BODY, "tools": [TOOL]}, model).tools
        first_block = sum(tiers({**BODY, "system": SYSTEM}, model)[:2])
        assert head_marks(count_head(BODY, model.family), model) == [(first_tool, "1h"), (first_block, "5m")]

    @pytest.mark.parametrize("tools", [[], [TOOL], [MEMORY], [{"type": "bash_20250124", "name": "bash"}]])
    def test_the_memory_tool_adds_what_is_promised(self, model, tools):
        body = {"tools": tools, "system": SYSTEM}
        with_memory = body if MEMORY in tools else {**body, "tools": [*tools, MEMORY]}
        added = sum(tiers(with_memory, model)) - sum(tiers(body, model))
        assert memory_tool_tokens(count_head(body, model.family), model) == added

    def test_a_deferred_definition_is_free(self, model):
        short, long = ({**TOOL, "description": "word " * size, "defer_loading": True} for size in (1, 500))
        assert tiers({"tools": [TOOL, short]}, model) == tiers({"tools": [TOOL, long]}, model)


def test_a_head_is_stored_as_numbers_and_flags():
    head = count_head(BODY, "4.8")
    stored = msgspec.json.encode(head)
    assert msgspec.json.decode(stored, type=Head) == head
    assert b'"' not in msgspec.json.encode(list(msgspec.json.decode(stored).values()))


@pytest.mark.parametrize("value", [None, 3, "text", [None, [1]], {"type": [], "format": 1, "text": 2}])
def test_odd_shapes_never_raise(value):
    body = dict.fromkeys([*BODY, "output_format", "mcp_servers"], value)
    assert sum(tiers(body, MODELS[0])) >= 7
