"""Logs with only the fields that their format promises, with counts as whole numbers and as floats."""

import json
from datetime import date

import pytest

from tests.adapters.databases import put
from tests.support import sums

TIME, MILLISECONDS, DAY = "2026-03-15T10:00:00Z", 1_773_568_800_000, date(2026, 3, 15)
EDITOR = ".config/Code/User"
CASES = {}


def case(agent, model="m", **expected):
    """`expected` holds token sums, and `cost` or `credits`. The function writes each number through `n`."""

    def register(write):
        CASES[write.__name__] = agent, write, model, expected
        return write

    return register


@case("gemini", input=60, cache_read=40, output=10, reasoning=5)
def gemini(machine, n):
    tokens = {"input": n(100), "cached": n(40), "output": n(10), "thoughts": n(5), "tool": None}
    message = {"type": "gemini", "id": "a", "timestamp": TIME, "model": "m", "tokens": tokens}
    machine.write(".gemini/tmp/p/chats/session-1.json", {"sessionId": "s", "messages": [message]})
    machine.append(".gemini/tmp/p/chats/session-2.jsonl", {"sessionId": "t"}, message, {"$rewindTo": "a"})


@case("qwen", input=60, cache_read=40, output=10, reasoning=5)
def qwen(machine, n):
    event = {"event.name": "qwen-code.api_response", "model": "m", "response_id": "r"}
    event |= {"input_token_count": n(100), "cached_content_token_count": n(40)}
    event |= {"total_token_count": n(115), "thoughts_token_count": n(5)}
    line = {"timestamp": TIME, "subtype": "ui_telemetry", "systemPayload": {"uiEvent": event}}
    machine.append(".qwen/projects/p/chats/s.jsonl", line)


def opencode_message(n, **more):
    tokens = {"input": n(60), "output": n(15), "reasoning": n(5), "cache": {"read": n(40), "write": n(7)}} | more
    return {"role": "assistant", "modelID": "m", "time": {"created": n(MILLISECONDS)}, "tokens": tokens, "cost": 0.5}


@case("opencode", input=60, cache_read=40, cache_create_5m=7, output=10, reasoning=5, cost=0.5)
def opencode(machine, n):
    message = opencode_message(n, total=n(122))
    machine.write(".local/share/opencode/storage/message/ses_1/msg_1.json", message)
    put(
        machine, ".local/share/opencode/opencode.db", "message", {"id": "msg_1", "session_id": "ses_1", "data": message}
    )


@case("kilo", input=60, cache_read=40, cache_create_5m=7, output=15, reasoning=5, cost=0.5)
def kilo_without_a_total(machine, n):
    put(machine, ".local/share/kilo/kilo.db", "message", {"id": "a", "session_id": "s", "data": opencode_message(n)})


@case("cline", input=53, cache_read=40, cache_create_5m=7, output=10)
def cline_session(machine, n):
    metrics = {"inputTokens": n(100), "outputTokens": n(10), "cacheReadTokens": n(40), "cacheWriteTokens": n(7)}
    message = {"id": "msg_1", "ts": n(MILLISECONDS), "modelInfo": {"id": "m"}, "metrics": metrics}
    machine.write(".cline/data/sessions/s/s.messages.json", {"messages": [message]})


def task_entry(n):
    usage = {"tokensIn": n(100), "tokensOut": n(10), "cacheReads": n(40), "cacheWrites": None, "cost": 0.5}
    return {"say": "api_req_started", "ts": n(MILLISECONDS), "text": json.dumps(usage)}


@case("cline", input=100, cache_read=40, output=10, cost=0.5)
def cline_task(machine, n):
    machine.write(".cline/data/tasks/t/ui_messages.json", [task_entry(n) | {"modelInfo": {"providerId": "p"}}])
    uses = [{"ts": n(MILLISECONDS), "model_id": "m"}]
    machine.write(".cline/data/tasks/t/task_metadata.json", {"model_usage": uses})


@case("roo", input=60, cache_read=40, output=10, cost=0.5)
def roo(machine, n):
    folder = f"{EDITOR}/globalStorage/rooveterinaryinc.roo-cline/tasks/t"
    machine.write(f"{folder}/ui_messages.json", [task_entry(n)])
    prompt = {"role": "user", "ts": None, "content": "Go on. <environment_details><model>m</model>"}
    machine.write(f"{folder}/api_conversation_history.json", [prompt])


@case("kilo", input=60, cache_read=40, output=10, cost=0.5)
def kilo_task(machine, n):
    folder = f"{EDITOR}/globalStorage/kilocode.kilo-code/tasks/t"
    machine.write(f"{folder}/ui_messages.json", [task_entry(n)])
    prompt = {"role": "user", "content": [{"type": "text", "text": "<model>m</model>"}]}
    machine.write(f"{folder}/api_conversation_history.json", [prompt])


@case("copilot", input=60, cache_read=40, output=10)
def copilot_events(machine, n):
    usage = {"inputTokens": n(100), "outputTokens": n(10), "cacheReadTokens": n(40), "reasoningTokens": None}
    machine.append(
        ".copilot/session-state/s/events.jsonl",
        {"type": "assistant.message", "timestamp": TIME, "data": {"outputTokens": n(10)}},
        {"type": "session.shutdown", "timestamp": TIME, "data": {"modelMetrics": {"m": {"usage": usage}}}},
    )


@case("copilot", input=53, cache_read=40, cache_create_5m=7, output=6, reasoning=4)
def copilot_spans(machine, n):
    path = f"{EDITOR}/globalStorage/github.copilot-chat/agent-traces.db"
    span = {"span_id": "a", "start_time_ms": n(MILLISECONDS), "operation_name": "chat", "response_model": "m"}
    span |= {"input_tokens": n(100), "output_tokens": n(10), "cached_tokens": n(40), "reasoning_tokens": n(4)}
    put(machine, path, "spans", span, span | {"span_id": "b", "operation_name": "invoke_agent"})
    written = {"span_id": "a", "key": "gen_ai.usage.cache_creation.input_tokens", "value": n(7)}
    put(machine, path, "span_attributes", written)


@case("copilot", input=100, output=10)
def copilot_span_and_its_log_record(machine, n):
    usage = {"gen_ai.usage.input_tokens": n(100), "gen_ai.usage.output_tokens": n(10), "gen_ai.response.model": "m"}
    time = [n(MILLISECONDS // 1000), n(0)]
    chat = {"gen_ai.operation.name": "chat", "gen_ai.conversation.id": "s", "gen_ai.request.max_tokens": "auto"}
    machine.append(
        ".copilot/otel/a.jsonl",
        {"hrTime": time, "attributes": usage | {"event.name": "gen_ai.client.inference.operation.details"}},
        {"spanId": "a", "name": None, "startTime": time, "attributes": usage | chat},
    )


@case("copilot", input=100, output=10)
def copilot_chat_journal(machine, n):
    machine.append(
        f"{EDITOR}/workspaceStorage/w/chatSessions/s.jsonl",
        {"kind": 0, "v": {"requests": []}},
        {"kind": 2, "k": ["requests"], "v": [{"requestId": "r", "timestamp": n(MILLISECONDS), "modelId": "copilot/m"}]},
        {"kind": 1, "k": ["requests", 0, "result", "metadata"], "v": {"outputTokens": n(10)}},
        {"kind": 1, "k": ["requests", 0, "result", "metadata", "promptTokens"], "v": n(100)},
    )


@case("amp", input=60, cache_read=40, output=10, credits=2)
def amp(machine, n):
    usage = {"model": "m", "timestamp": TIME, "inputTokens": n(60), "outputTokens": n(10)}
    answer = {"messageId": n(1), "usage": usage | {"cacheReadInputTokens": n(40), "cacheCreationInputTokens": None}}
    event = {"id": "e", "timestamp": TIME, "credits": n(2), "tokens": {"input": n(60), "output": n(10)}}
    thread = {"id": "T-1", "created": None, "env": {"initial": {"trees": None}}, "messages": [answer]}
    machine.write(".local/share/amp/threads/T-1.json", thread | {"usageLedger": {"events": [event]}})


@case("devin", input=60, cache_read=40, output=10, credits=2)
def devin(machine, n):
    metadata = {"created_at": TIME, "request_id": "r", "committed_acu_cost": n(2)}
    metrics = {"prompt_tokens": n(100), "completion_tokens": n(10), "cached_tokens": n(40), "extra": None}
    machine.write(".local/share/devin/cli/transcripts/s.json", {"steps": [{"metadata": metadata, "metrics": metrics}]})
    put(machine, ".local/share/devin/cli/sessions.db", "sessions", {"id": "s", "model": "m"})


@case("zcode", input=60, cache_read=40, output=10)
def zcode(machine, n):
    row = {"id": "a", "session_id": "s", "model_id": "m", "started_at": None, "completed_at": n(MILLISECONDS)}
    row |= {"input_tokens": n(100), "output_tokens": n(10), "cache_read_input_tokens": n(40)}
    put(machine, ".zcode/cli/db/db.sqlite", "model_usage", row)


@case("codebuff", model=None, credits=2)
def codebuff(machine, n):
    answer = {"id": "a", "timestamp": n(MILLISECONDS), "credits": n(2), "metadata": None}
    machine.write(".config/manicode/projects/p/chats/c/chat-messages.json", [answer])


@case("grok", input=60, cache_read=40, output=6, reasoning=4, cost=0.5)
def grok(machine, n):
    usage = {"inputTokens": n(100), "outputTokens": n(10), "cachedReadTokens": n(40), "reasoningTokens": n(4)}
    update = {"sessionUpdate": "turn_completed", "prompt_id": "p", "usage": usage | {"costUsdTicks": n(5 * 10**9)}}
    for session in ("a", "b"):
        line = {"timestamp": n(MILLISECONDS // 1000), "params": {"update": update}}
        machine.append(f".grok/sessions/%2Fshop/{session}/updates.jsonl", line)
        machine.write(f".grok/sessions/%2Fshop/{session}/summary.json", {"current_model_id": "m"})


@case("cursor", input=100, output=10)
def cursor(machine, n):
    bubble = {"type": n(2), "createdAt": TIME, "modelInfo": {"modelName": "m"}}
    bubble |= {"tokenCount": {"inputTokens": n(100), "outputTokens": n(10)}}
    put(
        machine,
        ".config/Cursor/User/globalStorage/state.vscdb",
        "cursorDiskKV",
        {"key": "bubbleId:c:b", "value": bubble},
    )


@case("kiro", credits=2)
def kiro_cli(machine, n):
    turn = {"end_timestamp": TIME, "metering_usage": [{"value": n(2), "unit": "credit"}]}
    state = {"conversation_metadata": {"user_turn_metadatas": [turn]}}
    state |= {"rts_model_state": {"model_info": {"model_id": "m"}}}
    machine.write(".kiro/sessions/cli/s.json", {"session_state": state})


@case("kiro", credits=2 * 2)
def kiro_ide_sessions_with_equal_turns(machine, n):
    line = {"timestamp": TIME, "payload": {"type": "usage_summary", "promptTurnSummaries": [{"usage": n(2)}]}}
    for session in ("sess_a", "sess_b"):
        machine.append(f".kiro/sessions/h/{session}/messages.jsonl", line)
        machine.write(f".kiro/sessions/h/{session}/session.json", {"modelId": "m"})


@case("quickdesk", input=100 + 30, output=10, cost=0.5)
def quickdesk(machine, n):
    line = {"_aws": {"Timestamp": n(MILLISECONDS)}, "Model": "m", "InputTokens": n(100), "OutputTokens": n(10)}
    machine.write(".quickwork/profiles.json", {"entries": [{"id": "a", "data_path": "work"}]})
    unanswered = line | {"InputTokens": n(30), "OutputTokens": None}
    machine.append(".quickwork/work/metrics/metrics-2026-03-15.jsonl", line | {"CostUSD": 0.5}, unanswered)


@case("vercel-gateway", input=100, output=10)
def vercel_gateway(machine, n):
    machine.env["SPENDLAKE_VERCEL_GATEWAY_DIR"] = str(machine.home / "reports")
    row = {"day": "2026-03-15", "model": "m", "input_tokens": n(100), "output_tokens": n(10), "total_cost": None}
    machine.write("reports/a.json", {"results": [row]})
    machine.write("reports/b.json", [row | {"input_tokens": n(50)}])


@case("codewhale", cost=0.5)
def codewhale(machine, n):
    metadata = {"id": "s", "updated_at": TIME, "model": "m", "model_provider": None, "total_tokens": n(110)}
    metadata |= {"message_count": n(2), "cost": {"session_cost_usd": 0.5, "subagent_cost_usd": None}}
    machine.write(".deepseek/sessions/s.json", {"metadata": metadata})


@case("mux", input=53, cache_read=40, cache_create_5m=7, output=6, reasoning=4)
def mux(machine, n):
    usage = {"inputTokens": n(100), "outputTokens": n(10), "cachedInputTokens": n(40), "reasoningTokens": n(4)}
    metadata = {"model": "p:m", "usage": usage, "providerMetadata": {"anthropic": {"cacheCreationInputTokens": n(7)}}}
    machine.append(".cmux/sessions/w/chat.jsonl", {"id": "a", "createdAt": TIME, "metadata": metadata})


def open_design_run(machine, n, agent):
    usage = {"input_tokens": n(100), "output_tokens": n(10), "cached_read_tokens": n(40)}
    report = {"event": "agent", "data": {"type": "usage", "usage": usage}, "timestamp": n(MILLISECONDS)}
    folder = ".config/Open Design/namespaces/n/data/runs/r"
    machine.write(f"{folder}/state.json", {"agentId": agent, "model": "default"})
    named = {"id": n(1), "event": "agent", "data": {"model": "m"}}
    machine.append(f"{folder}/events.jsonl", named, report | {"id": n(2)}, report | {"id": n(3)})


@case("open-design", input=2 * 100, cache_read=2 * 40, output=2 * 10)
def open_design_over_claude(machine, n):
    open_design_run(machine, n, "claude")


@case("open-design", input=2 * 60, cache_read=2 * 40, output=2 * 10)
def open_design_over_codex_without_a_thread(machine, n):
    open_design_run(machine, n, "codex")


@case("lingtai-tui", input=60 + 70, cache_read=2 * 40, output=2 * 6, reasoning=2 * 4)
def lingtai_agents_of_one_name(machine, n):
    machine.append(".lingtai-tui/registry.jsonl", {"path": str(machine.home / "shop")})
    for home, prompt in ((".lingtai", 100), ("shop/.lingtai", 110)):
        line = {"ts": TIME, "input": n(prompt), "output": n(10), "thinking": n(4), "cached": n(40)}
        machine.append(f"{home}/a/logs/token_ledger.jsonl", line)
        machine.write(f"{home}/a/.agent.json", {"llm": {"model": "m"}})


@case("warp", credits=2)
def warp(machine, n):
    path = ".local/state/warp-terminal/warp.sqlite"
    tokens = [{"model_id": "m", "warp_tokens": n(110), "byok_tokens": None}]
    data = {"conversation_usage_metadata": {"credits_spent": n(2), "token_usage": tokens}}
    put(machine, path, "agent_conversations", {"conversation_id": "c", "conversation_data": data})
    put(machine, path, "ai_queries", {"conversation_id": "c", "start_ts": "2026-03-15 10:00:00.123456"})


@case("zerostack", input=60, cache_read=40, output=10)
def zerostack(machine, n):
    session = {"id": "s", "updated_at": TIME, "model": "m", "total_cost": None, "total_input_tokens": n(100)}
    session |= {"total_output_tokens": n(10), "total_cached_input_tokens": n(40)}
    machine.write(".local/share/zerostack/sessions/s.json", session | {"total_cache_creation_input_tokens": None})


@pytest.mark.parametrize("number", [int, float])
@pytest.mark.parametrize("name", CASES)
def test_a_sparse_log_is_counted_whole(machine, name, number):
    agent, write, model, expected = CASES[name]
    write(machine, number)
    events = machine.events(agent)
    amounts = {"cost": events["cost_usd_provided"].sum(), "credits": events["credits"].sum()}
    assert sums(events) | {name: amount for name, amount in amounts.items() if amount} == expected
    assert set(events.select("day", "model").rows()) == {(DAY, model)}
    assert machine.skipped() == {}
