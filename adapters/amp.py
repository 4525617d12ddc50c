"""Amp: a JSON document for each thread, with usage on its answers and, in some, again in a ledger."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from msgspec import Raw

from adapters.formats.checked_counts import require_counts
from adapters.formats.file_uri import folder_of
from adapters.kit import (
    Adapter,
    Group,
    Host,
    LogFile,
    Numbers,
    Record,
    Shape,
    Snapshots,
    Usage,
    from_milliseconds,
    latest,
)

_PROMPT = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


class _Tree(Shape, rename="camel"):
    uri: str | None = None
    display_name: str | None = None


class _Workspace(Shape):
    trees: Sequence[_Tree] = ()


class _Environment(Shape):
    initial: _Workspace | None = None


class _Ledger(Shape):
    events: Sequence[Raw] = ()


class _Thread(Shape, rename="camel"):
    id: str | None = None
    created: int = 0
    env: _Environment | None = None
    messages: Sequence[Raw] = ()
    usage_ledger: _Ledger | None = None


class _Block(Shape):
    type: str | None = None
    name: str | None = None


class _Stamp(Shape):
    timestamp: datetime | None = None


class _Message(Shape, rename="camel"):
    message_id: int | str | None = None
    timestamp: datetime | None = None
    model: str | None = None
    content: list[_Block] | str | None = None
    usage: Raw = Raw(b"null")


class _Checked(Shape):
    usage: Numbers

    def __post_init__(self) -> None:
        require_counts(self.usage, optional=(*_PROMPT, "outputTokens", "credits"))


class LedgerEvent(Shape, rename="camel"):
    timestamp: datetime
    id: str | None = None
    model: str | None = None
    credits: float | None = None
    tokens: Numbers | None = None
    to_message_id: int | str | None = None

    def __post_init__(self) -> None:
        require_counts(self.tokens or Numbers(), optional=("input", "output"))


class Answer(Record):
    thread: str
    id: int | str
    usage: Numbers
    created: int
    """The thread's start, which stands in for the time that old answers lack."""
    time: datetime | None = None
    model: str | None = None
    cwd: str | None = None
    tools: Sequence[str] = ()


class Charge(Record):
    thread: str
    event: LedgerEvent
    cwd: str | None = None


def read(file: LogFile) -> Iterator[Record]:
    thread = file.document(_Thread)
    name, trees = thread.id or file.path.stem, thread.env.initial.trees if thread.env and thread.env.initial else ()
    cwd = folder_of(trees[0].uri) or trees[0].display_name if trees else None
    for position, logged in enumerate(thread.messages):
        message = file.decode(logged, _Message)
        if not message or bytes(message.usage) == b"null":
            continue
        if (checked := file.decode(logged, _Checked)) and (stamp := file.decode(message.usage, _Stamp)):
            blocks = message.content if isinstance(message.content, list) else ()
            tools = [block.name for block in blocks if block.type == "tool_use" and block.name]
            number = position if message.message_id is None else message.message_id
            time, model = stamp.timestamp or message.timestamp, checked.usage.label("model") or message.model
            yield Answer(name, number, checked.usage, thread.created, time, model, cwd, tools)
    for event in file.each(thread.usage_ledger.events if thread.usage_ledger else (), LedgerEvent):
        yield Charge(name, event, cwd)


def normalize(group: Group) -> Iterator[Usage]:
    # An answer grows while it streams. Editing a prompt gives its answer's id to another request.
    versions = sorted(group.of(Answer), key=lambda answer: (answer.usage.count("outputTokens"), len(answer.tools)))
    unpaid = defaultdict(list)
    for answer in latest(versions, lambda answer: (answer.id, *map(answer.usage.count, _PROMPT))):
        unpaid[answer.id].append(answer)
    charges = latest(group.of(Charge), lambda charge: charge.event.id or charge.event.timestamp)
    for is_same in (_has_same_output, _has_same_model):
        unmatched = []
        for charge in charges:
            answers = unpaid.get(charge.event.to_message_id, []) if charge.event.to_message_id is not None else []
            if paid := next((answer for answer in answers if is_same(answer, charge.event)), None):
                answers.remove(paid)
                yield _paid(paid, charge.event)
            else:
                unmatched.append(charge)
        charges = unmatched
    yield from (_answered(answer) for answers in unpaid.values() for answer in answers)
    yield from map(_charged, charges)


def _has_same_output(answer: Answer, event: LedgerEvent) -> bool:
    return answer.usage.count("outputTokens") == (event.tokens or Numbers()).count("output")


def _has_same_model(answer: Answer, event: LedgerEvent) -> bool:
    return not (answer.model and event.model) or answer.model == event.model


def _answered(answer: Answer) -> Usage:
    fresh, cached, written = prompt = tuple(map(answer.usage.count, _PROMPT))
    return Usage(
        # A fork copies answers into a new thread, with their times.
        key=(answer.time.isoformat() if answer.time else answer.thread, answer.id, *prompt),
        timestamp=answer.time or from_milliseconds(answer.created),
        session_id=answer.thread,
        model=answer.model,
        project_path=answer.cwd,
        input_tokens=fresh,
        output_tokens=answer.usage.count("outputTokens"),
        cache_read_tokens=cached,
        cache_create_5m_tokens=written,
        credits=answer.usage.amount("credits") or None,
        tools=answer.tools,
        is_copy=answer.time is not None and answer.time.timestamp() * 1000 < answer.created,
    )


def _paid(answer: Answer, event: LedgerEvent) -> Usage:
    usage, tokens = _answered(answer), event.tokens or Numbers()
    usage.timestamp, usage.model = answer.time or event.timestamp, answer.model or event.model
    usage.credits = event.credits or usage.credits
    if "inputTokens" not in answer.usage:
        usage.input_tokens = tokens.count("input")
    usage.output_tokens = max(usage.output_tokens, tokens.count("output"))
    return usage


def _charged(charge: Charge) -> Usage:
    event, tokens = charge.event, charge.event.tokens or Numbers()
    return Usage(
        key=(event.id, event.timestamp.isoformat()),
        timestamp=event.timestamp,
        session_id=charge.thread,
        model=event.model,
        project_path=charge.cwd,
        input_tokens=tokens.count("input"),
        output_tokens=tokens.count("output"),
        credits=event.credits or None,
    )


def roots(host: Host) -> list[Path]:
    return host.paths("AMP_DATA_DIR") or [host.xdg_data / "amp"]


ADAPTER = Adapter(
    name="amp",
    title="Amp",
    evidence="readers",
    measures="Tokens for each request, with cache, and credits where a thread has a ledger",
    misses="Subagents outside a ledger, threads that stay on Amp's server, and reasoning apart from output",
    roots=roots,
    sources=(Snapshots(patterns=("threads/*.json", "T-*.json"), read=read, group=lambda record: record.thread),),
    records=Answer | Charge,
    normalize=normalize,
)
