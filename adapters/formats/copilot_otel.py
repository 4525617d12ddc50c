"""Copilot's OpenTelemetry: files of JSON lines from the CLI or VS Code, and VS Code's database of spans."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Raw, field

from adapters.formats.copilot_calls import Call
from adapters.kit import LogFile, Numbers, Shape, from_milliseconds, from_seconds
from adapters.kit.records import log_decoder

_USAGE = "gen_ai.usage."
_INFERENCE = "gen_ai.client.inference.operation.details"
_SPANS = """
    select span_id as id, start_time_ms as started, coalesce(response_model, request_model) as model,
        chat_session_id as chat, conversation_id as conversation, input_tokens as prompt, output_tokens as output,
        cached_tokens as cached, reasoning_tokens as reasoning
    from spans where operation_name = 'chat' and coalesce(input_tokens, output_tokens) is not null
"""
# Other attributes hold prompts and answers.
_ATTRIBUTES = f"""
    select span_id as span, key, value from span_attributes
    where key glob '{_USAGE}*'
        or key in ('gen_ai.response.id', 'copilot_chat.session_id', 'copilot_chat.parent_chat_session_id')
"""


class _Labels(Shape):
    operation: str | None = field(name="gen_ai.operation.name", default=None)
    event: str | None = field(name="event.name", default=None)
    requested: str | None = field(name="gen_ai.request.model", default=None)
    model: str | None = field(name="gen_ai.response.model", default=None)
    response: str | None = field(name="gen_ai.response.id", default=None)
    conversation: str | None = field(name="gen_ai.conversation.id", default=None)
    session: str | None = field(name="copilot_chat.session_id", default=None)
    chat: str | None = field(name="copilot_chat.chat_session_id", default=None)
    parent: str | None = field(name="copilot_chat.parent_chat_session_id", default=None)
    initiator: str | None = field(name="github.copilot.initiator", default=None)

    @property
    def owner(self) -> str | None:
        """VS Code puts the id of a request where the CLI puts its session's."""
        return self.parent or self.chat or self.session or self.conversation

    @property
    def subagent(self) -> str | None:
        return "subagent" if self.parent or self.initiator == "sub-agent" else None


class Signal(Shape, rename="camel"):
    """A span, a log record or a metric. Times are seconds and nanoseconds."""

    name: str = ""
    span_id: str | None = None
    start_time: tuple[int, int] | None = None
    end_time: tuple[int, int] | None = None
    hr_time: tuple[int, int] | None = None
    attributes: Raw = Raw(b"{}")


class _Span(Shape):
    id: str
    started: int
    model: str | None
    chat: str | None
    conversation: str | None
    prompt: int | None
    output: int | None
    cached: int | None
    reasoning: int | None


class _Attribute(Shape):
    span: str
    key: str
    value: str | None


def keep(signal: Signal) -> Call | None:
    """Spans of `invoke_agent` and records of turns repeat the requests below them."""
    labels: _Labels = log_decoder(_Labels)(signal.attributes)
    is_chat = labels.operation == "chat" or signal.name.startswith("chat ")
    if not (labels.event == _INFERENCE if labels.event else is_chat):
        return None
    attributes: Numbers = log_decoder(Numbers)(signal.attributes)
    usage = Numbers({name.removeprefix(_USAGE): n for name, n in attributes.items() if name.startswith(_USAGE)})
    if not usage:
        return None
    if not (time := signal.start_time or signal.end_time or signal.hr_time):
        raise ValueError("no time")
    moment, model = from_seconds(time[0] + time[1] / 1e9), labels.model or labels.requested
    name = signal.span_id or f"{time[0]}.{time[1]}"
    return Call("otel", name, moment, usage, model, labels.owner, labels.response, labels.subagent)


def read_database(file: LogFile) -> Iterator[Call]:
    with file.database() as database:
        attributes: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for row in database.rows(_ATTRIBUTES, _Attribute) if database.columns("span_attributes") else ():
            attributes[row.span][row.key] = row.value or ""
        for span in database.rows(_SPANS, _Span):
            if (labels := file.convert(attributes[span.id], _Labels)) and (usage := _usage(file, span, attributes)):
                labels.chat, labels.conversation = span.chat, span.conversation
                time = from_milliseconds(span.started)
                yield Call("otel", span.id, time, usage, span.model, labels.owner, labels.response, labels.subagent)


def _usage(file: LogFile, span: _Span, attributes: dict[str, dict[str, str]]) -> Numbers | None:
    """Cache writes have no column."""
    listed = attributes[span.id].items()
    usage = {name.removeprefix(_USAGE): int(n) for name, n in listed if name.startswith(_USAGE) and n.isdecimal()}
    columns = {
        "input_tokens": span.prompt,
        "output_tokens": span.output,
        "cache_read.input_tokens": span.cached,
        "reasoning_tokens": span.reasoning,
    }
    return file.convert(usage | {name: count for name, count in columns.items() if count is not None}, Numbers)
