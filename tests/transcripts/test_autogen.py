import json

import pytest

from tests.transcripts import tides
from tests.transcripts.tides import read, table


@pytest.mark.parametrize("name", ["autogen-state.json", "autogen-result.json"])
def test_what_autogen_writes_is_the_run_once_and_without_its_partial_usage(fixtures, name):
    transcript = read((fixtures / "formats" / name).read_bytes())
    (thread,) = transcript.threads
    assert (transcript.format, transcript.warnings) == ("autogen", [])
    assert [(request.end, request.recorded) for request in thread.requests] == [
        (1, None),
        (3, None),
        (5, None),
    ]
    ports = ["Brest", "Cork", "Vigo"]
    assert tides.blocks(thread, "tool_use") == list(map(tides.call, ports))
    assert [block["content"] for block in tides.blocks(thread, "tool_result")] == list(map(table, ports))


@pytest.mark.parametrize("shape", [list, tuple])
def test_an_agent_sees_what_others_say_and_not_their_calls(fixtures, shape):
    messages = json.loads((fixtures / "formats/autogen-result.json").read_bytes())["messages"]
    review = messages[-1] | {"source": "critic", "content": "Approved."}
    _, critic = read(shape([*messages, review])).threads
    said = [tides.words(message["content"]) for message in critic.messages]
    assert said == [tides.PROMPT + tides.ANSWER, "Approved."]
