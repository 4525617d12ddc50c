import pytest

from tests.adapters.promises import keeps_promises
from tests.support import CANARY, by_day, sums

MARCH_15, DAY = 1_773_568_800_000, 86_400_000
RUNS = ".config/Open Design/namespaces/default/data/runs"
COUNTS = {"input_tokens": 1000, "cached_read_tokens": 600, "output_tokens": 50, "thought_tokens": 20}


def run(machine, id, agent, *events, time=MARCH_15):
    state = {"id": id, "agentId": agent, "conversationId": "c1", "model": "default", "userPrompt": CANARY}
    machine.write(f"{RUNS}/{id}/state.json", state)
    start = ("start", {"agentId": agent, "model": "gpt-5", "cwd": "/work/shop"})
    for number, (event, data) in enumerate([start, *(("agent", data) for data in events)], 1):
        machine.append(f"{RUNS}/{id}/events.jsonl", {"id": number, "event": event, "data": data, "timestamp": time})


def usage(counts, **others):
    return {"type": "usage", "usage": counts, **others}


def test_each_report_counts_with_the_latest_model(machine):
    switch = {"type": "status", "label": "model", "model": "glm-5", "detail": CANARY}
    text = {"type": "text_delta", "delta": CANARY}
    run(machine, "r1", "pi", text, usage(COUNTS, costUsd=0.25), usage({"input_tokens": "many"}))
    run(machine, "r2", "pi", switch, usage(COUNTS), time=MARCH_15 + DAY)
    assert by_day(machine.events("open-design"), "model", "project", "session_id", "cost_usd_provided") == [
        ("2026-03-15", "gpt-5", "shop", "c1", 0.25),
        ("2026-03-16", "glm-5", "shop", "c1", None),
    ]
    assert machine.skipped() == {"implausible count": 1}
    keeps_promises(machine, "open-design", folder="/work/shop")


@pytest.mark.parametrize(
    ("agent", "counts", "input", "output"),
    [
        ("opencode", COUNTS, 1000, 50),
        ("gemini", COUNTS, 400, 30),
        ("other", COUNTS | {"total_tokens": 1670}, 1000, 50),
        ("other", COUNTS | {"input_tokens": 5}, 5, 30),
        ("claude", {"input_tokens": 1000, "cache_read_input_tokens": 600, "output_tokens": 50}, 1000, 50),
    ],
)
def test_counts_mean_what_the_launched_agent_means(machine, agent, counts, input, output):
    run(machine, "r1", agent, usage(counts))
    columns = ("input_tokens", "output_tokens", "cache_read_tokens")
    assert machine.events("open-design").select(columns).rows() == [(input, output, 600)]


def test_codex_reports_running_totals_across_the_runs_of_a_thread(machine):
    thread = {"type": "status", "label": "initializing", "sessionId": "t1"}
    run(machine, "r1", "codex", thread, usage({"input_tokens": 300, "output_tokens": 10}), usage(COUNTS))
    machine.events("open-design")
    later = usage({"input_tokens": 2500, "cached_read_tokens": 1600, "output_tokens": 90, "thought_tokens": 25})
    run(machine, "r2", "codex", thread, usage(COUNTS), later, time=MARCH_15 + DAY)
    events = machine.events("open-design")
    assert sums(events) == {"input": 900, "cache_read": 1600, "output": 65, "reasoning": 25}
    assert sums(events.tail(1)) == {"input": 500, "cache_read": 1000, "output": 35, "reasoning": 5}


def test_it_is_off_until_asked_for(machine):
    run(machine, "r1", "pi", usage(COUNTS))
    machine.refresh()
    assert machine.table("events").is_empty()
