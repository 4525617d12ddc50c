"""Codex CLI: a rollout file for each session, in which one request can be logged twice and repeated many times."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from msgspec import Raw

from adapters.kit import Adapter, Context, Group, Host, JsonLines, Numbers, Record, Shape, UnusableError, Usage
from adapters.kit.records import log_decoder

_COUNTS = (
    "input_tokens",
    "cached_input_tokens",
    "cache_write_input_tokens",
    "output_tokens",
    "reasoning_output_tokens",
)
_TOOL_CALLS = ("function_call", "custom_tool_call")


class _Info(Shape):
    total_token_usage: Numbers | None = None
    last_token_usage: Numbers | None = None


class _RateLimits(Shape):
    plan_type: str | None = None


class _Git(Shape):
    branch: str | None = None


class _Spawn(Shape):
    parent_thread_id: str | None = None
    agent_role: str | None = None


class _Subagent(Shape):
    thread_spawn: _Spawn | None = None
    other: str | None = None


class _Source(Shape):
    subagent: _Subagent | str | None = None


class _ThreadSettings(Shape):
    service_tier: str | None = None


class _Payload(Shape):
    """The fields of every kind of payload. Those whose type differs between kinds are decoded when needed."""

    type: str | None = None
    id: str | int | None = None
    session_id: str | int | None = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    history_base: Raw = Raw(b"null")
    source: Raw = Raw(b"null")
    git: _Git | None = None
    model_provider: str | None = None
    cwd: str | None = None
    model: str | None = None
    turn_id: str | None = None
    role: str | None = None
    name: str | None = None
    response_id: str | None = None
    usage: Numbers | None = None
    info: _Info | None = None
    rate_limits: _RateLimits | None = None
    thread_settings: _ThreadSettings | None = None


class _Line(Shape):
    type: str | None = None
    timestamp: datetime | None = None
    payload: _Payload | None = None


class Session(Context):
    id: str
    forked_from: str | None = None
    parent: str | None = None
    subagent: str | None = None
    has_history_base: bool = False
    cwd: str | None = None
    branch: str | None = None
    provider: str | None = None


class TurnStarted(Context):
    id: str | None = None


class Turn(Context):
    id: str | None = None
    model: str | None = None
    cwd: str | None = None


class Tier(Context):
    name: str | None = None


class Output(Context):
    """The model answered here."""

    tool: str | None = None
    is_search: bool = False


class Compacted(Context):
    pass


class Plan(Context):
    """A reading of the rate limits, without usage."""

    name: str | None = None


class Response(Record):
    time: datetime
    id: str
    usage: Numbers
    model: str | None = None


class TokenCount(Record):
    time: datetime
    last: Numbers
    total: Numbers
    plan: Plan | None = None


def keep(line: _Line) -> Record | None:
    if (payload := line.payload) is None:
        return None
    match line.type, payload.type:
        case "response_item", kind:
            if kind in _TOOL_CALLS:
                return Output(payload.name)
            if kind in ("reasoning", "local_shell_call", "web_search_call") or payload.role == "assistant":
                return Output(is_search=kind == "web_search_call")
        case "event_msg", "token_count":
            plan = Plan(payload.rate_limits.plan_type) if payload.rate_limits else None
            if not payload.info:
                return plan
            if payload.info.last_token_usage is None or not line.timestamp:
                raise UnusableError("unexpected shape")
            total = payload.info.total_token_usage or Numbers()
            return TokenCount(line.timestamp, payload.info.last_token_usage, total, plan)
        case "turn_context", _:
            return Turn(payload.turn_id, payload.model, payload.cwd)
        case "token_usage_record", _:
            if not (line.timestamp and payload.response_id and payload.usage):
                raise UnusableError("unexpected shape")
            return Response(line.timestamp, payload.response_id, payload.usage, payload.model)
        case "event_msg", "task_started":
            return TurnStarted(payload.turn_id)
        case "event_msg", "thread_settings_applied":
            return Tier(payload.thread_settings.service_tier if payload.thread_settings else None)
        case "compacted", _:
            return Compacted()
        case "session_meta", _:
            return _session(payload)
    return None


def _session(meta: _Payload) -> Session:
    session = Session(
        str(meta.id),
        forked_from=meta.forked_from_id,
        has_history_base=bytes(meta.history_base) != b"null",
        cwd=meta.cwd,
        branch=meta.git.branch if meta.git else None,
        provider=meta.model_provider,
    )
    source = log_decoder(_Source | str | None)(meta.source)
    if isinstance(source, _Source) and (subagent := source.subagent):
        details = subagent if isinstance(subagent, _Subagent) else _Subagent(other=subagent)
        spawn = details.thread_spawn or _Spawn()
        root = str(meta.session_id) if meta.session_id not in (None, meta.id) else None
        session.subagent = details.other or spawn.agent_role or "subagent"
        session.parent = root or meta.parent_thread_id or spawn.parent_thread_id
    return session


class _Rollout:
    """Follows one file, since what a line means depends on those before it."""

    def __init__(self, parents: Mapping[str, str]) -> None:
        self.parents = parents
        self.requests: list[Usage] = []
        self.session: Session | None = None
        self.scope: str | None = None
        self.turn_id: str | None = None
        self.turn = Turn()
        self.tier: str | None = None
        self.plan: str | None = None
        self.outputs: list[Output] = []
        self.has_answered = False
        self.previous_total: tuple[int, ...] | None = None
        self.latest_response: tuple[int, ...] | None = None
        self.awaits_turn_context = False
        self.request_before_turn_context: Usage | None = None

    def read(self, records: Sequence[Record]) -> list[Usage]:
        for record in records:
            match record:
                case TokenCount():
                    self._token_count(record)
                case Output():
                    self.outputs.append(record)
                    self.has_answered = True
                case Turn():
                    self.turn, self.turn_id = record, record.id or (self.turn_id if self.awaits_turn_context else None)
                    self.awaits_turn_context, self.request_before_turn_context = False, None
                case TurnStarted():
                    self.turn_id = record.id
                    self.awaits_turn_context, self.request_before_turn_context = True, None
                case Response():
                    self.has_answered, self.latest_response = True, _counts(record.usage)
                    self._add((record.id,), record.time, self.latest_response, record.model, record.id)
                case Compacted() if self.request_before_turn_context and self.turn.model:
                    # A change of model sets off a compaction on the old model, whose record names the new one.
                    self.request_before_turn_context.model = self.turn.model
                case Session():
                    # Later ones are copies from ancestors, whose requests follow.
                    self.session = self.session or record
                    self.scope = _first_ancestor(record.id, self.parents)
                case Tier():
                    self.tier = record.name
                case Plan():
                    self.plan = record.name
        return self.requests

    def _token_count(self, line: TokenCount) -> None:
        last, total = _counts(line.last), _counts(line.total)
        is_repeat = total == self.previous_total and any(total)
        self.previous_total = total
        if line.plan:
            self.plan = line.plan.name
        if last == self.latest_response:
            self.requests[-1].billing_type = "subscription" if self.plan else None
            return
        is_size_estimate = not (last[0] or last[3])
        is_parents = self.session and self.session.has_history_base and not self.has_answered
        if not (is_repeat or is_size_estimate or is_parents):
            logged = line.total or line.last
            key = (self.turn_id or self.scope, *map(logged.count, ("input_tokens", "output_tokens", "total_tokens")))
            self._add(key, line.time, last)

    def _add(
        self,
        key: tuple[str | int | None, ...],
        time: datetime,
        counts: tuple[int, ...],
        model: str | None = None,
        response_id: str | None = None,
    ) -> None:
        prompt, cached, written, output, reasoning = counts
        session = self.session or Session("")
        request = Usage(
            key=key,
            timestamp=time,
            session_id=session.id,
            parent_session_id=session.parent,
            subagent=session.subagent,
            message_id=response_id,
            model=model or self.turn.model,
            provider=session.provider,
            project_path=self.turn.cwd or session.cwd,
            git_branch=session.branch,
            input_tokens=max(prompt - cached - written, 0),
            cache_read_tokens=cached,
            cache_create_5m_tokens=written,
            output_tokens=max(output - reasoning, 0),
            reasoning_tokens=reasoning,
            web_search_requests=sum(output.is_search for output in self.outputs),
            tools=[output.tool for output in self.outputs if output.tool],
            service_tier=self.tier,
            billing_type="subscription" if self.plan else None,
        )
        self.requests.append(request)
        self.outputs = []
        if self.awaits_turn_context:
            self.request_before_turn_context = request


def _counts(usage: Numbers) -> tuple[int, ...]:
    return tuple(map(usage.count, _COUNTS))


def _first_ancestor(session: str, parents: Mapping[str, str]) -> str:
    """A migration drops the copied `session_meta` lines that would name it."""
    for _ in parents:
        if session not in parents:
            break
        session = parents[session]
    return session


def links(records: Sequence[Record]) -> Iterator[str]:
    sessions = (record for record in records if type(record) is Session)
    return (f"session {name}" for session in sessions for name in (session.id, session.forked_from) if name)


def normalize(group: Group) -> Iterator[Usage]:
    parents = {session.id: session.forked_from for session in group.of(Session) if session.forked_from}
    # Of equal rows the first wins, and the fullest reading of a file knows most.
    for log in sorted(group.logs, key=lambda log: -len(log.records)):
        yield from _Rollout(parents).read(log.records)


def roots(host: Host) -> list[Path]:
    return host.paths("CODEX_HOME") or [host.home / ".codex"]


ADAPTER = Adapter(
    name="codex",
    title="Codex CLI",
    evidence="billed",
    measures="Tokens for each request, with reasoning, cache, service tier and compaction",
    misses="Interrupted requests, and everything up to version 0.29",
    roots=roots,
    sources=(
        JsonLines(
            patterns=(
                *("sessions/**/*.jsonl", "sessions/**/*.jsonl.zst"),
                *("archived_sessions/**/*.jsonl", "archived_sessions/**/*.jsonl.zst"),
                # For a root that is the sessions folder itself.
                *("20??/**/rollout-*.jsonl", "20??/**/rollout-*.jsonl.zst", "rollout-*.jsonl", "rollout-*.jsonl.zst"),
            ),
            line=_Line,
            keep=keep,
            incidental=frozenset({"rate_limits", "git", "cwd", "name", "role", "model_provider", "thread_settings"}),
            # Archiving and compression change the path, and keep the id in the name.
            group=lambda path: path.name.removesuffix(".zst"),
        ),
    ),
    records=Session | TurnStarted | Turn | Tier | Output | Compacted | Plan | Response | TokenCount,
    normalize=normalize,
    links=links,
)
