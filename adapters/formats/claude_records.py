"""Claude Code's transcript lines, and the few facts that are kept of them."""

from datetime import datetime

from msgspec import Raw, field

from adapters.kit import Context, Numbers, Record, Shape, UnusableError
from adapters.kit.records import log_decoder

MAIN_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_NULL = Raw(b"null")


class _Block(Shape):
    type: str | None = None
    id: str | None = None
    name: str | None = None
    tool_use_id: str | None = None


class _Message(Shape):
    id: str | None = None
    model: str | None = None
    usage: Numbers | None = None
    content: list[_Block | str] | str | None = None


class _Sent(Shape):
    model: str | None = None


class _Came(Shape, rename="camel"):
    request_id: str | None = None
    usage: Numbers | None = None


class _Attachment(Shape):
    type: str | None = None
    sent: _Sent | str | bool | None = None
    came: _Came | None = None


class _ToolResult(Shape, rename="camel"):
    """Any tool can put anything under these names."""

    usage: Raw = _NULL
    search_count: Raw = _NULL


class _Progress(Shape, rename="camel"):
    message: "Line | str | None" = None
    agent_id: str | None = None


class Line(Shape, rename="camel"):
    type: str | None = None
    timestamp: datetime | None = None
    session_id: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    cwd: str | None = None
    git_branch: str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    attribution_agent: str | None = None
    forked_from: Raw = _NULL
    message: _Message | str | None = None
    request_id: str | None = None
    request_ref: str | None = None
    requested_model: str | None = None
    cost: float | None = field(default=None, name="costUSD")
    attachment: _Attachment | None = None
    data: _Progress | list[Raw] | str | None = None
    tool_use_result: _ToolResult | list[Raw] | str | float | bool | None = None
    id: str | int | None = None
    credential: str | None = None
    provider: str | None = None
    start_time: int | str | None = None
    model_usage: dict[str, Numbers] | None = None


class Answer(Record):
    """One line of a streamed answer, or a compaction's."""

    id: str
    time: datetime
    usage: Numbers
    session: str | None = None
    model: str | None = None
    requested_model: str | None = None
    request_id: str | None = None
    request_ref: str | None = None
    cwd: str | None = None
    branch: str | None = None
    subagent: str | None = None
    tools: dict[str, str] | None = None
    """Names by the id of the call."""
    cost: float | None = None
    is_copy: bool = False
    follows: str | None = None
    """For a compaction, which names no model: the line before it."""


class CostState(Record):
    """A session's running totals by model, which include requests that have no line."""

    session: str
    models: dict[str, Numbers]
    started: int | str | None = None


class SubagentResult(Record):
    """Repeats a subagent's last request, in some versions with the only real output count."""

    session: str | None
    usage: Numbers


class Searches(Record):
    tool_use_id: str
    count: int


class ChainLink(Context):
    """A line of the file of model calls."""

    uuid: str
    follows: str | None = None
    model: str | None = None


class ApiRequest(Context):
    id: str
    time: datetime
    session: str | None = None


class Route(Context):
    credential: str | None = None
    provider: str | None = None


class Tick(Context):
    """A time, by which the next `CostState` is dated."""

    time: datetime


RECORDS = Answer | CostState | SubagentResult | Searches | ChainLink | ApiRequest | Route | Tick


def keep(line: Line) -> Record | None:
    match line.type:
        case "assistant":
            if answer := _assistant(line, line):
                return answer
        case "progress":
            inner = line.data.message if isinstance(line.data, _Progress) else None
            return _assistant(inner, line) if isinstance(inner, Line) and inner.type == "assistant" else None
        case "user" if isinstance(line.tool_use_result, _ToolResult):
            return _tool_result(line, line.tool_use_result)
        case "attachment" if line.attachment and line.attachment.type == "model_call":
            return _model_call(line, line.attachment)
        case "api-request" if line.timestamp:
            return ApiRequest(str(line.id), line.timestamp, line.session_id)
        case "api-request-route":
            return Route(line.credential, line.provider)
        case "cost-state" if line.session_id and line.model_usage is not None:
            return CostState(line.session_id, line.model_usage, line.start_time)
    if line.agent_id == "model-calls" and line.uuid:
        return ChainLink(line.uuid, line.parent_uuid)
    return Tick(line.timestamp) if line.timestamp and line.type in ("user", "system", "queue-operation") else None


def _assistant(line: Line, outer: Line) -> Answer | None:
    """A progress line wraps a copy of a subagent's line, and only the wrapper says where it ran."""
    message = line.message
    if not isinstance(message, _Message) or message.usage is None:
        return None
    answer = _answer(outer, message.id or line.request_id or line.uuid, line.timestamp, message.usage)
    if answer:
        answer.model, answer.request_id, answer.request_ref = message.model, line.request_id, line.request_ref
        answer.requested_model = line.requested_model if line.requested_model != message.model else None
        answer.cost = line.cost
        if isinstance(outer.data, _Progress):
            answer.subagent, answer.is_copy = outer.data.agent_id or "subagent", True
        for block in message.content if isinstance(message.content, list) else ():
            if isinstance(block, _Block) and block.type == "tool_use" and block.name:
                answer.tools = (answer.tools or {}) | {block.id or block.name: block.name}
    return answer


def _answer(line: Line, identity: str | None, time: datetime | None, usage: Numbers) -> Answer | None:
    if not any(map(usage.get, MAIN_COUNTS)):
        # Lines that Claude Code makes up, and copies after a compaction, which zero only these four.
        if usage and not any(name in usage for name in MAIN_COUNTS):
            raise UnusableError("unexpected shape")
        return None
    if not identity or not (time := time or line.timestamp):
        raise UnusableError("no id or time")
    return Answer(
        identity,
        time,
        usage,
        line.session_id,
        cwd=line.cwd,
        branch=line.git_branch,
        subagent=(line.attribution_agent or line.agent_id or "subagent") if line.is_sidechain else None,
        is_copy=line.forked_from != _NULL,
    )


def _model_call(line: Line, call: _Attachment) -> Record | None:
    if call.came and call.came.usage:
        answer = _answer(line, call.came.request_id or line.uuid, line.timestamp, call.came.usage)
        if answer:
            answer.request_id, answer.follows, answer.subagent = call.came.request_id, line.parent_uuid or "", None
            answer.model = call.sent.model if isinstance(call.sent, _Sent) else None
            return answer
    return ChainLink(line.uuid or "", line.parent_uuid, call.sent.model if isinstance(call.sent, _Sent) else None)


def _tool_result(line: Line, result: _ToolResult) -> Record | None:
    if result.usage is not _NULL and bytes(result.usage).startswith(b"{"):
        usage: Numbers = log_decoder(Numbers)(result.usage)
        return SubagentResult(line.session_id, usage) if "output_tokens" in usage else None
    if result.search_count is not _NULL and (count := bytes(result.search_count)).isdigit():
        blocks = line.message.content if isinstance(line.message, _Message) else None
        for block in blocks if isinstance(blocks, list) else ():
            if isinstance(block, _Block) and block.tool_use_id:
                return Searches(block.tool_use_id, int(count))
    return None
