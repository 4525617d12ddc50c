"""Codebuff and Freebuff: a JSON array of messages for each chat, with the credits of each finished answer."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Raw

from adapters.kit import Adapter, Group, Host, LogFile, Record, Shape, Snapshots, Usage, from_milliseconds, latest

_CHANNELS = ("manicode", "manicode-dev", "manicode-staging")


class _Block(Shape, rename="camel"):
    tool_name: str | None = None
    blocks: "list[_Block] | None" = None


class _Message(_Block):
    id: str | None = None
    variant: str | None = None
    timestamp: str | int | None = None
    credits: float | None = None


class _Files(Shape, rename="camel"):
    project_root: str | None = None
    cwd: str | None = None


class _Session(Shape, rename="camel"):
    file_context: _Files | None = None


class _RunState(Shape, rename="camel"):
    session_state: _Session | None = None


class Answer(Record):
    chat: str
    id: str
    credits: float
    time: datetime
    cwd: str | None = None
    tools: Sequence[str] = ()


def read(file: LogFile) -> Iterator[Answer]:
    folder = file.path.parent
    state = file.sidecar(folder / "run-state.json", _RunState) or _RunState()
    files = (state.session_state or _Session()).file_context or _Files()
    cwd = files.project_root or files.cwd or (folder.parent.parent.name if folder.parent.name == "chats" else None)
    for position, message in enumerate(file.each(file.document(list[Raw]), _Message)):
        if not message.credits or message.variant == "user":
            continue
        if time := _time_in(message.id or "") or _stated_time(message.timestamp) or _chat_start(folder.name):
            yield Answer(folder.name, message.id or str(position), message.credits, time, cwd, list(_tools(message)))
        else:
            file.skip("no time")


def _time_in(message_id: str) -> datetime | None:
    """An answer's id is `ai-MILLISECONDS-RANDOM`."""
    digits = message_id.partition("-")[2].partition("-")[0]
    return from_milliseconds(int(digits)) if len(digits) == 13 and digits.isdecimal() else None


def _stated_time(timestamp: str | int | None) -> datetime | None:
    """The CLI writes a time of day in the user's locale here, which is of no use."""
    if isinstance(timestamp, int):
        return from_milliseconds(timestamp)
    with suppress(ValueError):
        return datetime.fromisoformat(timestamp or "")
    return None


def _chat_start(name: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.strptime(name[:19], "%Y-%m-%dT%H-%M-%S").replace(tzinfo=UTC)
    return None


def _tools(parent: _Block) -> Iterator[str]:
    for block in parent.blocks or ():
        yield from [block.tool_name] if block.tool_name else _tools(block)


def normalize(group: Group) -> Iterator[Usage]:
    for answer in latest(sorted(group.of(Answer), key=lambda answer: answer.credits), lambda answer: answer.id):
        yield Usage(
            # A continued chat may be saved again in a new folder, so an id that is unique stands alone.
            key=(answer.id,) if _time_in(answer.id) else (answer.chat, answer.id),
            timestamp=answer.time,
            session_id=answer.chat,
            message_id=answer.id,
            project_path=answer.cwd,
            credits=answer.credits,
            tools=answer.tools,
            is_aggregate=True,
            is_copy=(started := _chat_start(answer.chat)) is not None and answer.time.timestamp() < started.timestamp(),
        )


def roots(host: Host) -> list[Path]:
    return host.paths("CODEBUFF_DATA_DIR") or [host.home / ".config" / channel for channel in _CHANNELS]


ADAPTER = Adapter(
    name="codebuff",
    title="Codebuff",
    evidence="source",
    measures="Credits for each answer",
    misses="Tokens and the model, which stay on Codebuff's server",
    roots=roots,
    sources=(
        Snapshots(
            patterns=tuple(
                f"{above}chat-messages.json" for above in ("projects/*/chats/*/", "*/chats/*/", "chats/*/", "*/", "")
            ),
            read=read,
            group=lambda answer: answer.chat,
        ),
    ),
    records=Answer,
    normalize=normalize,
)
