import json
from datetime import date

import pytest

from tests.adapters.cline_family import NOON, entry, said
from tests.adapters.databases import put
from tests.adapters.promises import keeps_promises
from tests.support import CANARY, sums

SESSION = f"{NOON}_abcde"
FOLDER = f".cline/data/sessions/{SESSION}"
MESSAGES = f"{FOLDER}/{SESSION}.messages.json"
TASK = ".config/Code/User/globalStorage/saoudrizwan.claude-dev/tasks/t1"


def reply(name, prompt, output, reads=0, writes=0, **more):
    metrics = {"inputTokens": prompt, "outputTokens": output, "cacheReadTokens": reads, "cacheWriteTokens": writes}
    content = [{"type": "text", "text": CANARY}, {"type": "tool_use", "name": "run_commands", "input": CANARY}]
    model = {"id": "claude-sonnet-4-5", "provider": "anthropic"}
    return {"id": name, "ts": NOON + 1, "content": content, "modelInfo": model, "metrics": metrics | more}


def test_a_session_of_the_cli(machine):
    machine.write(MESSAGES, {"agent": "lead", "messages": [reply("msg_1", 1000, 50, 600, 100, cost=0.25)]})
    machine.write(f"{FOLDER}/{SESSION}.json", {"cwd": "/work/app", "prompt": CANARY})
    events = machine.events("cline")
    assert sums(events) == {"input": 300, "output": 50, "cache_read": 600, "cache_create_5m": 100}
    facts = events.select("model", "day", "project", "cost_usd_provided", "tools").rows()
    assert facts == [("claude-sonnet-4-5", date(2026, 9, 1), "app", 0.25, ["run_commands"])]
    keeps_promises(machine, "cline", folder="/work/app")


def test_a_resumed_session_with_a_subagent_and_a_damaged_message(machine):
    first = reply("msg_1", 100, 10)
    machine.write(MESSAGES, {"messages": [first]})
    machine.events("cline")
    machine.write(MESSAGES, {"messages": [first, reply("msg_2", None, 1), reply("msg_3", 200, 20)]})
    machine.write(f"{FOLDER}/agent_1.messages.json", {"agent": "subagent", "messages": [reply("msg_4", 400, 40)]})
    events = machine.events("cline")
    assert sums(events) == {"input": 700, "output": 70}
    assert events.filter(parent_session_id=SESSION)["input_tokens"].to_list() == [400]
    assert machine.skipped() == {"unexpected shape": 1}


def test_the_hub_adds_reasoning_and_nothing_else(machine):
    machine.write(MESSAGES, {"messages": [reply("msg_1", 100, 10)]})
    delta = {"inputTokens": 100, "outputTokens": 10, "reasoningTokenCount": 7}
    row = {"session_id": SESSION, "event": "usage.updated", "envelope_json": {"payload": {"delta": delta}}}
    put(machine, ".cline/data/db/hub-events-production.db", "hub_events", row, row)
    assert sums(machine.events("cline")) == {"input": 100, "output": 10, "reasoning": 7}


def test_a_task_of_the_extension_whose_counts_are_filled_in_later(machine):
    machine.write(f"{TASK}/task_metadata.json", {"model_usage": [{"ts": NOON, "model_id": "listed"}]})
    machine.write(f"{TASK}/ui_messages.json", [entry(NOON, 0, 0) | {"text": json.dumps({"request": CANARY})}])
    assert machine.events("cline").height == 0
    subagents = entry(NOON + 1, 200, 20, say="subagent_usage", modelInfo={"modelId": "named"})
    entries = [entry(NOON, 1000, 50, 600, 100, 0.25), subagents]
    machine.write(f"{TASK}/ui_messages.json", entries)
    machine.write(".cline/data/tasks/t1/ui_messages.json", entries)
    events = machine.events("cline")
    assert sums(events) == {"input": 1200, "output": 70, "cache_read": 600, "cache_create_5m": 100}
    assert events.select("model", "is_aggregate").rows() == [("listed", False), ("named", True)]
    keeps_promises(machine, "cline")


@pytest.mark.parametrize("read_before", [0, 1, 2])
def test_deleted_requests_count_once_whenever_they_were_read(machine, read_before):
    kept, removed = [entry(NOON, 100, 10), said(NOON + 1)], [entry(NOON + 2, 200, 20), entry(NOON + 3, 400, 40)]
    machine.write(f"{TASK}/ui_messages.json", kept + removed[:read_before])
    machine.events("cline")
    machine.write(f"{TASK}/ui_messages.json", [*kept, entry(NOON + 9, 600, 60, say="deleted_api_reqs")])
    assert sums(machine.events("cline")) == {"input": 700, "output": 70}


def test_a_task_that_is_resumed_as_a_session_is_not_counted_again(machine):
    machine.write(f"{TASK}/ui_messages.json", [entry(NOON - 9, 100, 10)])
    carried = {"metrics": {"inputTokens": 100, "outputTokens": 10}}
    machine.write(".cline/data/sessions/t1/t1.messages.json", {"messages": [carried, reply("msg_1", 200, 20)]})
    assert sums(machine.events("cline")) == {"input": 300, "output": 30}


def test_a_request_in_both_a_task_and_its_session_counts_once(machine):
    machine.write(".cline/data/tasks/t/ui_messages.json", [entry(NOON, 60, 10, reads=40)])
    messages = [
        {"id": f"msg_{prompt}", "ts": NOON + prompt, "modelInfo": {"id": "m", "provider": "p"}}
        | {"metrics": {"inputTokens": prompt, "outputTokens": 10, "cacheReadTokens": 40}}
        for prompt in (100, 300)
    ]
    machine.write(".cline/data/sessions/t/t.messages.json", {"messages": messages})
    assert sums(machine.events("cline")) == {"input": 60 + 260, "output": 20, "cache_read": 80}
