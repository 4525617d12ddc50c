"""Claude Code: an answer is spread over several lines, and copied into forks, subagents' files and progress lines."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from adapters.formats import claude_records
from adapters.formats.claude_records import (
    MAIN_COUNTS,
    Answer,
    ApiRequest,
    ChainLink,
    CostState,
    Route,
    Searches,
    SubagentResult,
    Tick,
)
from adapters.formats.claude_totals import DatedState, unlogged
from adapters.kit import Adapter, Group, Host, JsonLines, Log, Numbers, Record, Usage

Key = tuple[str | int, ...]
_BILLING: dict[str | None, Literal["api", "subscription"]] = {"key": "api", "token": "api", "login": "subscription"}
_PROVIDER_ID_LENGTH = len("msg_") + 20


class _Sighting(NamedTuple):
    """One line of an answer. The least is the original."""

    time: datetime
    is_copy: bool
    was_sent_elsewhere: bool
    session: str
    serial: int
    answer: Answer
    model: str | None
    route: Route | None


class _Family:
    """The facts in the files of a session, its subagents and its forks."""

    def __init__(self, logs: Sequence[Log]) -> None:
        self.sightings: defaultdict[Key, list[_Sighting]] = defaultdict(list)
        self.states: list[DatedState] = []
        self.request_times: defaultdict[str | None, list[datetime]] = defaultdict(list)
        self.results: dict[tuple[str | int | None, ...], Numbers] = {}
        self.searches: dict[str, int] = {}
        self.routes: dict[str | None, Route] = {}
        self.requested_models: dict[str | None, str] = {}
        for log in logs:
            self._read(log.records)

    def _read(self, records: Sequence[Record]) -> None:
        sent = {record.id for record in records if type(record) is ApiRequest}
        models: dict[str | None, str | None] = {}
        route, now, latest_model = None, None, None
        for record in records:
            if isinstance(record, Answer | Tick | ApiRequest):
                time = record.time if record.time.tzinfo else record.time.replace(tzinfo=UTC)
                now = time if now is None or time > now else now
            match record:
                case Answer():
                    seen = self.sightings[_key(record)]
                    model = (
                        record.model
                        if record.follows is None
                        else record.model or models.get(record.follows) or latest_model
                    )
                    elsewhere = record.request_ref not in sent
                    session = record.session or ""
                    seen.append(_Sighting(time, record.is_copy, elsewhere, session, len(seen), record, model, route))
                    if route:
                        self.routes[record.session] = route
                    if record.requested_model:
                        self.requested_models[record.model] = record.requested_model
                case ApiRequest():
                    self.request_times[record.session].append(time)
                case CostState() if now:
                    self.states.append(DatedState(now, record))
                case Route():
                    route = record
                case ChainLink():
                    models[record.uuid] = record.model or models.get(record.follows)
                    latest_model = record.model or latest_model
                case SubagentResult():
                    self.results[_prompt(record.session, record.usage)] = record.usage
                case Searches():
                    self.searches[record.tool_use_id] = record.count

    def requests(self) -> Iterator[Usage]:
        for key, sightings in self.sightings.items():
            first = min(sightings)
            # A line written before the stream ended holds a placeholder for the output.
            usages = [sighting.answer.usage for sighting in sightings]
            usage = max(reversed(usages), key=_output)
            output = usage
            if self.results and (result := self.results.get(_prompt(first.answer.session, usage))):
                output = max(usage, result, key=_output)
            tools = {call: name for sighting in sightings for call, name in (sighting.answer.tools or {}).items()}
            request = self._usage(key, first, first.model, usage, output)
            request.tools = list(tools.values())
            request.cost_usd_provided = first.answer.cost or None
            searched = sum(self.searches.get(call, 0) for call in tools) if self.searches else 0
            request.web_search_requests += searched
            yield request
            if usage.get("iterations"):
                for index, step in enumerate(usage.parts("iterations")):
                    if step.label("type") == "advisor_message":  # The other entries repeat the top level.
                        yield self._usage((*key, "advisor", index), first, step.label("model"), step, step)

    def _usage(self, key: Key, first: _Sighting, model: str | None, usage: Numbers, output: Numbers) -> Usage:
        answer = first.answer
        route = first.route or (self.routes.get(answer.session) if answer.subagent or answer.follows else None)
        writes, lifetimes = usage.count("cache_creation_input_tokens"), usage.part("cache_creation")
        long_writes = lifetimes.count("ephemeral_1h_input_tokens")
        thinking = min(output.part("output_tokens_details").count("thinking_tokens"), _output(output))
        return Usage(
            key=key,
            timestamp=first.time,
            message_id=answer.id if answer.follows is None else None,
            request_id=answer.request_id,
            session_id=answer.session,
            subagent=answer.subagent,
            project_path=answer.cwd,
            git_branch=answer.branch,
            model=model,
            provider=route.provider if route else None,
            billing_type=_BILLING.get(route.credential) if route else None,
            input_tokens=usage.count("input_tokens"),
            output_tokens=_output(output) - thinking,
            reasoning_tokens=thinking,
            cache_create_5m_tokens=max(writes - long_writes, 0)
            if writes
            else lifetimes.count("ephemeral_5m_input_tokens"),
            cache_create_1h_tokens=long_writes,
            cache_read_tokens=usage.count("cache_read_input_tokens"),
            web_search_requests=usage.part("server_tool_use").count("web_search_requests"),
            service_tier=usage.label("service_tier"),
            speed=usage.label("speed"),
            region=usage.label("inference_geo"),
            is_copy=first.is_copy and not answer.subagent,
        )


def _key(answer: Answer) -> Key:
    """Some relays send one id for every answer, and then the prompt's size tells them apart."""
    if answer.id.startswith(("msg_", "req_")) and len(answer.id) >= _PROVIDER_ID_LENGTH:
        return (answer.id,)
    return answer.id, answer.usage.count("input_tokens"), answer.usage.count("cache_read_input_tokens")


def _prompt(session: str | None, usage: Numbers) -> tuple[str | int | None, ...]:
    return session, *map(usage.count, MAIN_COUNTS[:3])


def _output(usage: Numbers) -> int:
    return usage.count("output_tokens")


def normalize(group: Group) -> list[Usage]:
    family = _Family(group.logs)
    requests = list(family.requests())
    if family.states:
        requests += list(unlogged(family.states, family.request_times, requests, family.requested_models))
    return requests


def links(records: Sequence[Record]) -> Iterator[str]:
    """Files belong together if they share a session, the start of a running total, or their first answer."""
    answers = [record for record in records if type(record) is Answer]
    states = [record for record in records if type(record) is CostState]
    yield from (f"session {session}" for session in {record.session for record in (*answers, *states)} if session)
    yield from (f"started {state.started}" for state in states if state.started)
    yield from (f"answer {_key(answer)}" for answer in answers[:1])
    yield from (f"session {record.session}" for record in records if type(record) is SubagentResult and record.session)


def roots(host: Host) -> list[Path]:
    desktop = host.app_config / "Claude/local-agent-mode-sessions"
    homes = host.paths("CLAUDE_CONFIG_DIR") or [host.home / ".claude", host.xdg_config / "claude"]
    # Claude Desktop keeps a home of this shape for each session, at any depth.
    return [*homes, *(sorted(path.parent for path in desktop.rglob("projects")) if os.path.isdir(desktop) else ())]


ADAPTER = Adapter(
    name="claude",
    title="Claude Code",
    evidence="billed",
    measures="Tokens for each request, with thinking, both cache lifetimes, compaction, advisors and web searches",
    misses="Interrupted output; before version 2.1, side requests and some output counts",
    roots=roots,
    sources=(
        JsonLines(
            # Folders of projects start with a dash on POSIX, so a root may also be `projects` itself.
            patterns=("projects/**/*.jsonl", "projects/**/*.jsonl.record", "-*/**/*.jsonl", "-*/**/*.jsonl.record"),
            line=claude_records.Line,
            keep=claude_records.keep,
        ),
    ),
    records=claude_records.RECORDS,
    normalize=normalize,
    links=links,
)
