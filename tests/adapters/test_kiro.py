import json

import pytest

from tests.adapters.databases import put_rows
from tests.adapters.promises import keeps_promises
from tests.support import CANARY, by_day, sums

MARCH_15, DAY = 1_773_568_800_000, 86_400_000
STORAGE = ".config/Kiro/User/globalStorage/kiro.kiroagent"


def credits(*values):
    return [{"value": value, "unit": "credit"} for value in values]


def cli_session(machine, model, *turns):
    state = {
        "rts_model_state": {"model_info": {"model_id": model}},
        "conversation_metadata": {"user_turn_metadatas": turns},
    }
    session = {"session_id": "s1", "cwd": "/work/shop", "title": CANARY, "session_state": state}
    machine.write(".kiro/sessions/cli/s1.json", session)


def turn(day, *values):
    return {"end_timestamp": f"2026-03-{day}T10:00:00.123456789Z", "metering_usage": credits(*values), "result": CANARY}


def conversation(machine, continuation, time, *values):
    value = {
        "history": [{"user": CANARY}],
        "model_info": {"model_id": "auto"},
        "user_turn_metadata": {"continuation_id": continuation, "usage_info": credits(*values)},
    }
    path = machine.home / ".local/share/kiro-cli/data.sqlite3"
    row = ("/work/shop", "s1", json.dumps(value), time)
    put_rows(path, "conversations_v2", "key, conversation_id, value, updated_at", row)
    put_rows(path, "auth_kv", "key, value", ("token", CANARY))


def test_cli_turns_are_credits_without_tokens(machine):
    cli_session(machine, "auto", turn(15, 0.25, 0.5), {"metering_usage": "damaged"}, turn(16, 2), turn(16))
    events = machine.events("kiro")
    assert sums(events) == {}
    assert by_day(events, "credits", "cost_usd_provided", "model", "project") == [
        ("2026-03-15", 0.75, None, "auto", "shop"),
        ("2026-03-16", 2, None, "auto", "shop"),
    ]
    assert machine.skipped() == {"unexpected shape": 1}
    machine.refresh("kiro")
    assert machine.table("priced_events")["cost_usd"].sum() == pytest.approx(2.75 * 0.04)
    keeps_promises(machine, "kiro", folder="/work/shop")


def test_a_change_of_model_leaves_old_turns_alone(machine):
    cli_session(machine, "auto", turn(15, 1))
    machine.events("kiro")
    cli_session(machine, "claude-opus-4.6", turn(15, 1), turn(16, 3))
    assert machine.events("kiro").select("model", "credits").rows() == [("auto", 1), ("claude-opus-4.6", 3)]


def test_the_database_holds_one_turn_and_the_warehouse_keeps_those_before(machine):
    conversation(machine, "turn-1", MARCH_15, 0.5)
    machine.events("kiro")
    conversation(machine, "turn-1", MARCH_15 + 1000, 0.5, 0.25)
    machine.events("kiro")
    conversation(machine, "turn-2", MARCH_15 + DAY, 0.5)
    assert by_day(machine.events("kiro"), "credits", "project") == [
        ("2026-03-15", 0.5, "shop"),
        ("2026-03-15", 0.25, "shop"),
        ("2026-03-16", 0.5, "shop"),
    ]
    keeps_promises(machine, "kiro", folder="/work/shop")


def test_a_session_in_both_cli_stores_counts_once(machine):
    conversation(machine, "turn-1", MARCH_15, 0.25, 0.5)
    cli_session(machine, "auto", turn(15, 0.25, 0.5))
    assert machine.events("kiro")["credits"].to_list() == [0.75]


def test_both_generations_of_the_ide(machine):
    summaries = [{"usage": 1.5, "unit": "credit", "usedTools": ["readFile"]}, {"usage": None}, {"usage": 0.25}]
    old = {
        "executionId": "e1",
        "chatSessionId": "c1",
        "startTime": MARCH_15,
        "usageSummary": summaries,
        "input": CANARY,
    }
    machine.write(f"{STORAGE}/{'a' * 32}/{'b' * 32}/{'c' * 32}", old)
    machine.write(f"{STORAGE}/{'a' * 32}/{'d' * 32}", "a copy of a user's file")
    index = [{"sessionId": "c1", "title": CANARY, "workspaceDirectory": "/work/old"}]
    machine.write(f"{STORAGE}/workspace-sessions/L3dvcms_/sessions.json", index)

    folder = ".kiro/sessions/0123/sess_1"
    machine.write(f"{folder}/session.json", {"modelId": "glm-5", "workspacePaths": ["/work/new"], "title": CANARY})
    payload = {"type": "usage_summary", "executionId": "e2", "promptTurnSummaries": summaries[:1]}
    summary = {"id": "l2", "timestamp": "2026-03-16T10:00:00Z", "payload": payload}
    machine.append(f"{folder}/messages.jsonl", {"payload": {"type": "user", "content": CANARY}}, summary, summary)

    assert by_day(machine.events("kiro"), "credits", "session_id", "model", "project", "tools") == [
        ("2026-03-15", 1.75, "c1", None, "old", ["readFile"]),
        ("2026-03-16", 1.5, "sess_1", "glm-5", "new", ["readFile"]),
    ]
    assert machine.skipped() == {}
    keeps_promises(machine, "kiro", folder="/work/")
