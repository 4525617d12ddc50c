from datetime import UTC, date, datetime

import pytest

from tests.adapters.databases import put
from tests.adapters.promises import keeps_promises
from tests.support import CANARY, sums

EVENTS = ".copilot/session-state/s1/events.jsonl"
STORE = ".copilot/session-store.db"
OTEL = ".copilot/otel/export.jsonl"
WORKSPACE = ".config/Code/User/workspaceStorage/abc"
TRACES = ".config/Code/User/globalStorage/github.copilot-chat/agent-traces.db"
NOON = 1_788_264_000  # 2026-09-01T12:00:00Z
DAY = 86_400
MODEL = "gpt-5-mini"


def iso(second):
    return datetime.fromtimestamp(NOON + second, UTC).isoformat()


def event(second, kind, **data):
    return {"type": kind, "id": f"{kind}-{second}", "timestamp": iso(second), "data": data}


def start(version="1.0.102"):
    context = {"cwd": "/work/app", "branch": "main"}
    return event(0, "session.start", copilotVersion=version, selectedModel=MODEL, context=context)


def counts(prompt, output, cached=0, written=0, reasoning=0):
    names = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens", "reasoningTokens")
    return dict(zip(names, (prompt, output, cached, written, reasoning), strict=True))


def record(second, *values, **more):
    usage = {"model": MODEL, "apiCallId": f"call-{second}", **counts(*values), **more}
    return event(second, "session.usage_record", usage=usage)


def answer(second, output):
    return event(second, "assistant.message", content=CANARY, outputTokens=output)


def shutdown(second, *values, **more):
    return event(second, "session.shutdown", modelMetrics={MODEL: {"usage": counts(*values), **more}})


def row(second, prompt, output, cached=0, written=0, reasoning=None, nano=None, initiator="user"):
    about = {"id": second, "session_id": "s1", "created_at": iso(second - 0.01), "model": MODEL, "initiator": initiator}
    cache = {"cache_read_tokens": cached, "cache_write_tokens": written, "total_nano_aiu": nano}
    return {**about, "input_tokens": prompt, "output_tokens": output, "reasoning_tokens": reasoning, **cache}


def attributes(response, prompt, output, **more):
    named = {"operation.name": "chat", "response.model": MODEL, "response.id": response, "input.messages": CANARY}
    named |= {"usage.input_tokens": prompt, "usage.output_tokens": output, **more}
    return {f"gen_ai.{name}": value for name, value in named.items()}


def span(second, prompt, output, **more):
    values = attributes(f"call-{second}", prompt, output, **{"conversation.id": "s1"}, **more)
    return {"type": "span", "spanId": f"span-{second}", "startTime": [NOON + second, 0], "attributes": values}


def log_record(second, response, prompt, output):
    values = attributes(response, prompt, output) | {"event.name": "gen_ai.client.inference.operation.details"}
    return {"hrTime": [NOON + second, 5], "attributes": values}


def turn(second, prompt=None, output=None):
    request = {"requestId": f"request-{second}", "timestamp": (NOON + second) * 1000, "modelId": f"copilot/{MODEL}"}
    metadata = {"responseId": f"turn-{second}", "promptTokens": prompt, "outputTokens": output, "summary": CANARY}
    return request | {"message": {"text": CANARY}} | ({"result": {"metadata": metadata}} if prompt else {})


def trace(machine, second, response, prompt, output, cached=None, written=0):
    about = {"span_id": f"span-{second}", "start_time_ms": (NOON + second) * 1000, "operation_name": "chat"}
    about |= {"request_model": MODEL, "response_model": None, "chat_session_id": "c1", "conversation_id": response}
    usage = {"input_tokens": prompt, "output_tokens": output, "cached_tokens": cached, "reasoning_tokens": None}
    repeat = {"span_id": f"agent-{second}", "operation_name": "invoke_agent"}
    put(machine, TRACES, "spans", about | usage, about | usage | repeat)
    values = attributes(response, prompt, output, **{"usage.cache_creation.input_tokens": written})
    rows = ({"span_id": f"span-{second}", "key": key, "value": str(value)} for key, value in values.items())
    put(machine, TRACES, "span_attributes", *rows)


def test_a_request_that_four_records_describe_counts_once(machine):
    values = (1000, 80, 600, 100, 30)
    machine.append(EVENTS, start(), record(1, *values, toolCounts={"bash": 1}), answer(2, 80), shutdown(3, *values))
    put(machine, STORE, "sessions", {"id": "s1", "cwd": "/work/app", "summary": CANARY})
    put(machine, STORE, "assistant_usage_events", row(1, *values, nano=2_500_000_000))
    machine.append(OTEL, span(1, 1000, 80), span(0, 1000, 80, **{"operation.name": "invoke_agent"}))
    events = machine.events("copilot")
    assert sums(events) == {"input": 300, "output": 50, "reasoning": 30, "cache_read": 600, "cache_create_5m": 100}
    facts = events.select("model", "day", "project", "git_branch", "credits", "tools").rows()
    assert facts == [(MODEL, date(2026, 9, 1), "app", "main", 2.5, ["bash"])]
    keeps_promises(machine, "copilot", folder="/work/app")


def test_two_requests_with_equal_counts_stay_two(machine):
    machine.append(EVENTS, start(), record(1, 100, 10))
    put(machine, STORE, "assistant_usage_events", row(1, 100, 10), row(2, 100, 10))
    assert sums(machine.events("copilot")) == {"input": 200, "output": 20}


def test_compaction_and_subagents(machine):
    child = {"agentId": "a1"}
    lines = [event(1, "subagent.started", agentName="explore") | child, record(2, 100, 10) | child]
    used = {"model": MODEL, **counts(200, 20)}
    lines.append(event(3, "session.compaction_complete", summaryContent=CANARY, compactionTokensUsed=used))
    machine.append(EVENTS, start(), *lines, shutdown(4, 100, 10))
    put(machine, STORE, "assistant_usage_events", row(3, 200, 20, initiator="compaction"))
    assert machine.events("copilot").select("subagent", "input_tokens").rows() == [("explore", 100), (None, 200)]
    assert CANARY not in machine.stored_text()


@pytest.mark.parametrize(
    ("version", "has_answers", "second_total"),
    [
        ("1.0.40", True, (200, 20)),
        ("1.0.40", False, (200, 20)),
        ("1.0.60", True, (200, 20)),
        ("1.0.60", True, (300, 30)),
        ("1.0.102", False, (300, 30)),
    ],
)
def test_totals_of_a_run_or_of_the_session_fall_on_their_own_days(machine, version, has_answers, second_total):
    machine.append(EVENTS, start(version), *[answer(1, 10)] * has_answers, shutdown(2, 100, 10))
    machine.events("copilot")
    resumed = [event(DAY, "session.resume"), *[answer(DAY + 1, 20)] * has_answers]
    machine.append(EVENTS, *resumed, shutdown(DAY + 2, *second_total))
    days = machine.events("copilot").select("day", "input_tokens", "output_tokens", "is_aggregate").rows()
    assert days == [(date(2026, 9, 1), 100, 10, True), (date(2026, 9, 2), 200, 20, True)]


def test_a_run_without_a_shutdown_gives_its_output_until_one_comes(machine):
    machine.append(EVENTS, start("1.0.40"), answer(1, 10))
    assert machine.events("copilot").select("model", "input_tokens", "output_tokens").rows() == [(MODEL, 0, 10)]
    machine.append(EVENTS, event(5, "session.resume"), answer(6, 20))
    assert sums(machine.events("copilot")) == {"output": 30}
    machine.append(EVENTS, shutdown(7, 200, 20))
    assert sums(machine.events("copilot")) == {"input": 200, "output": 30}


def test_the_total_makes_up_for_a_damaged_record(machine):
    first = record(1, 100, 10, copilotUsage={"totalNanoAiu": 1e9})
    machine.append(EVENTS, start(), first, record(2, None, 20), "{", shutdown(3, 300, 30, totalNanoAiu=3e9))
    events = machine.events("copilot")
    assert events.select("input_tokens", "output_tokens", "credits").rows() == [(100, 10, 1), (200, 20, 2)]
    assert machine.skipped() == {"not valid JSON": 1, "unexpected shape": 1}


def test_a_copied_session_does_not_count_the_totals_that_the_table_explains(machine):
    lines = [start("1.0.80"), answer(1, 10), shutdown(2, 100, 10)]
    machine.append(EVENTS, *lines)
    machine.append(EVENTS.replace("s1", "s2"), *lines, event(5, "session.resume"), shutdown(7, 300, 30))
    put(machine, STORE, "assistant_usage_events", row(1, 100, 10))
    assert machine.events("copilot").select("session_id", "input_tokens").rows() == [("s1", 100), ("s2", 200)]


def test_a_damaged_row_costs_nothing_else(machine):
    put(machine, STORE, "assistant_usage_events", row(1, CANARY, 1), row(2, 100, 10))
    assert sums(machine.events("copilot")) == {"input": 100, "output": 10}
    assert machine.skipped() == {"implausible count": 1}


def test_an_exported_file_of_any_name_is_finer_than_the_totals(machine):
    machine.env["COPILOT_OTEL_FILE_EXPORTER_PATH"] = str(machine.home / "traces.jsonl")
    details = {"usage.cache_read.input_tokens": 600, "usage.reasoning.output_tokens": 30}
    machine.append("traces.jsonl", span(1, 1000, 80, **details), {"type": "metric", "name": "tokens"}, {})
    machine.append(EVENTS, start("1.0.40"), answer(2, 80), shutdown(3, 1000, 80, 600, 0, 30))
    events = machine.events("copilot")
    assert sums(events) == {"input": 400, "output": 50, "reasoning": 30, "cache_read": 600}
    assert events["is_aggregate"].to_list() == [False]


def test_a_chat_journal_is_replayed_with_the_turns_that_were_undone(machine):
    machine.write(f"{WORKSPACE}/workspace.json", {"folder": "file:///work/my%20app"})
    journal = f"{WORKSPACE}/chatSessions/c1.jsonl"
    machine.append(journal, {"kind": 0, "v": {"sessionId": "c1", "requests": [turn(0, 100, 10)]}})
    machine.append(journal, {"kind": 2, "k": ["requests"], "v": [turn(5, 200, 20)]}, "{")
    machine.append(journal, {"kind": 2, "k": ["requests"], "i": 1, "v": [turn(9)]})
    changes = {"result": turn(9, 400, 15)["result"], "completionTokens": 40, "copilotCredits": 1.5, "response": CANARY}
    machine.append(journal, *({"kind": 1, "k": ["requests", 1, name], "v": value} for name, value in changes.items()))
    machine.write(f"{WORKSPACE}/chatSessions/c1.json", {"sessionId": "c1", "requests": [turn(0, 100, 10)]})
    events = machine.events("copilot")
    assert sums(events) == {"input": 700, "output": 70}
    assert events.select("model", "project", "credits").row(2) == (MODEL, "my app", 1.5)
    assert machine.skipped() == {"not valid JSON": 1}
    keeps_promises(machine, "copilot", folder="/work/my app")


def test_telemetry_replaces_only_the_turns_that_it_saw(machine):
    turns = [turn(0, 100, 10), turn(10, 2000, 20), turn(20, 400, 40)]
    machine.write(f"{WORKSPACE}/chatSessions/c1.json", {"sessionId": "c1", "requests": turns})
    assert sums(machine.events("copilot")) == {"input": 2500, "output": 70}
    trace(machine, 11, "other", 1000, 50, cached=600, written=100)
    trace(machine, 12, "other", 2000, 20)
    machine.append(OTEL, log_record(11, "other", 1000, 50), log_record(21, "turn-20", 300, 30))
    machine.append(OTEL, log_record(22, "turn-20", 400, 40))
    events = machine.events("copilot")
    assert events["input_tokens"].to_list() == [100, 300, 2000, 300, 400]
    assert sums(events) == {"input": 3100, "output": 150, "cache_read": 600, "cache_create_5m": 100}
    keeps_promises(machine, "copilot")


@pytest.mark.parametrize("cwd", ["/work/app", '"/work/app"', "'/work/app'"])
def test_the_folder_may_be_in_the_workspace_file_alone(machine, cwd):
    machine.write(".copilot/session-state/s/workspace.yaml", f"id: s\ncwd: {cwd}\nname: {CANARY}\n")
    data = {"usage": {"model": "m", "inputTokens": 100, "outputTokens": 10}}
    line = {"type": "session.usage_record", "id": "e", "timestamp": "2026-03-15T10:00:00Z", "data": data}
    machine.append(".copilot/session-state/s/events.jsonl", line)
    assert machine.events("copilot")["project_path"].to_list() == ["/work/app"]
    keeps_promises(machine, "copilot", folder="/work/app")
