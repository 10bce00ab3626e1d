"""Count each block of a list of messages, and what clearing it would free.

A block's size depends only on its own message and those before, so every prefix of a thread is a sum. No
framing depends on anything that an edit can remove, so the savings of several clears add up too. Every
constant here is fitted to recorded requests, unless its comment says otherwise.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ctxsim.models import Family
from ctxsim.tokens.content import asks_for_citations, content_cost, inner_cost, thinking_cost
from ctxsim.tokens.shapes import Block, as_block, as_dict, as_list, as_text, to_json
from ctxsim.tokens.text import count_texts
from ctxsim.transcripts.model import Message

# T12: the server's wording is unpublished. This is ours, of about the same size.
PLACEHOLDER = "[This tool result was cleared to save space]"

_CALLS = frozenset({"tool_use", "server_tool_use", "mcp_tool_use"})
_THINKING = frozenset({"thinking", "redacted_thinking"})
_FRAMELESS = _THINKING | {"compaction"}
_RESULTS_TAGS = ("<function_results>", "</function_results>")

_JOINT_CHARACTERS = 48  # How far to look on each side of the place where two texts run together.

_ASSISTANT_TURN: dict[Family, int] = {"3.0": 6, "4.7": 6, "4.8": 4}  # Paid when another turn follows.
_OPENING_ASSISTANT_TURN = 9
_SYSTEM_TURN = 2
_CALLS_FRAME: dict[Family, int] = {"3.0": 3, "4.7": 3, "4.8": -19}  # The markup overstates it on 4.8.
_PER_CALL = _PER_ARGUMENT = 6
_SEVERAL_RESULTS = 2
_BESIDE_RESULTS = 5
_SERVER_RESULT = 5
_CITATION_PROMPT = 520
_COMPACTION, _LONE_COMPACTION = 23, 18  # Measured on 3.0 and assumed elsewhere.

# A text and tokens to add to it, whether that is a guess, and the text and tokens that a clear leaves.
_Row = tuple[str, int, bool, str, int]


class BlockCounts(NamedTuple):
    """One entry for each top-level block of every message, in order."""

    tokens: list[int]  # Framing included.
    clearable: list[int]  # How far the total falls when the block is cleared.
    guessed: list[bool]  # Whether the size is an estimate.


def count_blocks(
    messages: Iterable[Message],
    family: Family,
    tools: Sequence[Any] = (),
    known: dict[str, int] | None = None,
) -> BlockCounts:
    """Count every block as it stands, old thinking and all that precedes a compaction block included."""
    speller = _Speller(family, tools)
    for message in messages:
        speller.add(as_dict(message))
    rows, joints = speller.rows, speller.joints
    texts = [text for row in rows for text in (row[0], row[3])]
    counts = count_texts(
        texts + [text for _, end, start in joints for text in (end, start, end + start)], family, known
    )
    tokens = [counts[text] + extra for text, extra, _, _, _ in rows]
    for row, end, start in joints:
        tokens[row] += counts[end + start] - counts[end] - counts[start]
    return BlockCounts(
        tokens,
        [counts[text] + extra - counts[left] - left_extra for text, extra, _, left, left_extra in rows],
        [row[2] for row in rows],
    )


def _last_framed(kinds: list[str]) -> int:
    return max((index for index, kind in enumerate(kinds) if kind not in _FRAMELESS), default=-1)


class _Speller:
    """Turns messages into rows. Neighbouring messages of one role are one turn, as they are to the server."""

    def __init__(self, family: Family, tools: Sequence[Any]) -> None:
        self.family = family
        self.tools = {as_text(tool.get("name")): tool for tool in map(as_dict, as_list(tools))}
        self.role: str | None = None
        self.rows: list[_Row] = []
        self.joints: list[tuple[int, str, str]] = []  # A row, the end of the text before it, and its start.
        self._start_request()

    def _start_request(self) -> None:
        self.call_names: dict[str, str] = {}
        self.owed = 0  # For turns that have ended, and paid by the next block that no edit removes.
        self.has_citation_prompt = self.has_result = False
        self._start_turn(after_results=False)

    def _start_turn(self, after_results: bool) -> None:
        self.after_results = after_results
        self.calls = self.results = self.others = 0
        self.lone_result: Block | None = None  # The turn's first result, if it was spelled as its only one.
        self.after_document = False
        self.last_text = ""  # Of the block just before, if that is a text block.

    def add(self, message: Message) -> None:
        self._enter(as_text(message.get("role")))
        blocks = [as_block(block) for block in as_list(message.get("content"))]
        kinds = [as_text(block.get("type")) for block in blocks]
        several_results = kinds.count("tool_result") > 1
        rows = self.rows
        last_framed = len(rows) + _last_framed(kinds) if "compaction" in kinds else 0
        for block, kind in zip(blocks, kinds, strict=True):
            if kind in _THINKING:
                rows.append((*thinking_cost(block, self.family), "", 0))
            elif kind == "compaction":
                rows.append(self._compaction_row(block, alone=len(rows) > last_framed))
            else:
                frame, self.owed = self.owed, 0
                if kind in _CALLS:
                    rows.append(self._call_row(block, frame))
                elif kind == "tool_result":
                    rows.append(self._client_result_row(block, frame, several_results))
                elif kind.endswith("_tool_result"):
                    rows.append(self._result_row(block, frame + _SERVER_RESULT, _RESULTS_TAGS))
                    self._start_turn(after_results=True)
                else:
                    rows.append(self._content_row(block, kind, frame))

    def _enter(self, role: str) -> None:
        if role == self.role:
            self.owed += not (self.calls or self.results)  # A blank line, unless markup parts them.
            self.last_text = ""
            return
        if self.role == "assistant":
            self.owed += _ASSISTANT_TURN[self.family]
        if role == "system":
            self.owed += _SYSTEM_TURN
        elif role == "assistant" and self.role is None:
            self.owed += _OPENING_ASSISTANT_TURN
        self.role = role
        self._start_turn(after_results=self.results > 0 and self.others == 0)

    def _compaction_row(self, block: Block, alone: bool) -> _Row:
        if block.get("content") is None:
            return "", 0, False, "", 0  # C9: the server ignores it.
        self._start_request()  # C2: nothing earlier may bear on what follows.
        text, extra = as_text(block["content"]), _LONE_COMPACTION if alone else _COMPACTION
        return text, extra, False, text, extra

    def _content_row(self, block: Block, kind: str, frame: int) -> _Row:
        text, extra, guessed = content_cost(block, self.family, self.tools)
        if self.results and not self.others:
            frame += _BESIDE_RESULTS
        if self.after_document or (kind == "document" and self.others):
            frame += 1
        self.after_document = kind == "document"
        if kind != "text":
            self.last_text = ""
            if not self.has_citation_prompt and asks_for_citations(block):
                self.has_citation_prompt = True
                frame += _CITATION_PROMPT
        elif text:
            if self.last_text:
                self._join(self.last_text, text)
            elif self.after_results and not self.others and self.family == "3.0" and not text[0].isalpha():
                self._join("x\t", text)  # No space seems to stand before this text.
            self.last_text = text
        self.others += 1
        return text, frame + extra, guessed, text, frame + extra

    def _join(self, before: str, text: str) -> None:
        self.joints.append((len(self.rows), before[-_JOINT_CHARACTERS:], text[:_JOINT_CHARACTERS]))

    def _call_row(self, block: Block, frame: int) -> _Row:
        name = self.call_names[as_text(block.get("id"))] = as_text(block.get("name"))
        arguments = block.get("input")
        if not isinstance(arguments, dict):
            arguments = {"input": arguments} if arguments else {}
        opening, closing = f'<invoke name="{name}">\n', "</invoke>"
        if self.calls:
            frame += _PER_CALL + 1  # And the line feed between calls.
        else:
            opening, closing = f"<function_calls>\n{opening}", f"{closing}\n</function_calls>"
            frame += _PER_CALL + _CALLS_FRAME[self.family]
            if self.family == "3.0":
                frame -= self.after_results and not self.others
            elif self.family == "4.8":
                frame += self.others > 0
        self.calls += 1
        self.last_text = ""
        lines = [
            f'<parameter name="{key}">{value if isinstance(value, str) else to_json(value)}</parameter>\n'
            for key, value in arguments.items()
        ]
        text = "".join([opening, *lines, closing])
        return text, frame + _PER_ARGUMENT * len(lines), False, opening + closing, frame

    def _client_result_row(self, block: Block, frame: int, several: bool) -> _Row:
        self.results += 1
        self.last_text = ""
        if self.results == 1:
            frame += _BESIDE_RESULTS * (self.others > 0)
            if not several:
                self.lone_result = block
                return self._result_row(block, frame, _RESULTS_TAGS)
            opening, closing = self._named(block)
            return self._result_row(
                block, frame + _SEVERAL_RESULTS, (_RESULTS_TAGS[0] + opening, closing + _RESULTS_TAGS[1])
            )
        opening, closing = self._named(block)
        if self.lone_result is not None:  # It came in an earlier message, and now needs its name after all.
            opening = "".join(self._named(self.lone_result)) + opening
            frame += _SEVERAL_RESULTS
            self.lone_result = None
        return self._result_row(block, frame + 1, (opening, closing))

    def _named(self, result: Block) -> tuple[str, str]:
        name = self.call_names.get(as_text(result.get("tool_use_id")), "")
        return f"<result>\n<name>{name}</name>\n<output>", "</output>\n</result>\n"

    def _result_row(self, block: Block, frame: int, markup: tuple[str, str]) -> _Row:
        content = block.get("content")
        text, extra, guessed = inner_cost(content, self.family, self.tools)
        # Only the first result pays for the prompt: otherwise clearing one would pass the cost to the next.
        if not self.has_result and any(asks_for_citations(as_dict(part)) for part in as_list(content)):
            extra += 0 if self.has_citation_prompt else _CITATION_PROMPT
        self.has_result = True
        opening, closing = markup
        if block.get("is_error"):
            opening, closing = f"{opening}<error>", f"</error>{closing}"
        return f"{opening}{text}{closing}", frame + extra, guessed, f"{opening}{PLACEHOLDER}{closing}", frame
