import json

import pytest

from tests.adapters.databases import put_rows
from tests.adapters.promises import keeps_promises
from tests.support import CANARY, Machine, by_day, sums

LINUX = ".local/state/warp-terminal"
COLUMNS = "conversation_id, conversation_data, last_modified_at, summary"


def save(machine, id, day, credits, tokens, folder=LINUX, totals=None, **others):
    models = [{"model_id": model, "warp_tokens": count, "byok_tokens": 0} for model, count in tokens.items()]
    usage = {"credits_spent": credits, "credits_spent_for_last_block": 1, "token_usage": models, **(totals or {})}
    data = {"server_conversation_token": f"server-{id}", "conversation_usage_metadata": usage, "artifacts_json": CANARY}
    row = (id, json.dumps(data | others), f"2026-03-{day} 10:00:00", CANARY)
    return put_rows(machine.home / folder / "warp.sqlite", "agent_conversations", COLUMNS, row)


def credits(machine):
    return sorted(by_day(machine.events("warp"), "session_id", "credits"))


def test_credits_include_the_platforms_and_have_no_tokens(machine):
    path = save(machine, "c1", 15, 10, {"small": 200, "gpt-5": 9000}, totals={"platform_credits_spent": 2.5})
    put_rows(path, "agent_conversations", COLUMNS, ("c2", "{damaged", "2026-03-15 10:00:00", None))
    query = ("e1", "c1", "2026-03-15 09:59:00.123", "/work/shop", CANARY)
    put_rows(path, "ai_queries", "exchange_id, conversation_id, start_ts, working_directory, input", query)
    events = machine.events("warp")
    assert sums(events) == {}
    assert by_day(events, "credits", "cost_usd_provided", "model", "project") == [
        ("2026-03-15", 12.5, None, "gpt-5", "shop")
    ]
    assert machine.skipped() == {"not valid JSON": 1}
    keeps_promises(machine, "warp", folder="/work/shop")


def test_growth_falls_on_its_day_and_on_the_model_that_grew(machine):
    for day, spent, tokens in (15, 10, {"a": 9000}), (16, 14, {"a": 9000, "b": 500}), (17, 14, {"a": 9000, "b": 500}):
        save(machine, "c1", day, spent, tokens)
        events = machine.events("warp")
    assert by_day(events, "model", "credits") == [("2026-03-15", "a", 10), ("2026-03-16", "b", 4)]


def test_newer_builds_store_what_was_charged(machine):
    charged = {
        "input_tokens": 100,
        "output_tokens": 20,
        "input_cache_read_tokens": 900,
        "input_cache_write_tokens": 50,
        "input_cost_in_cents": 1,
        "output_cost_in_cents": 2,
        "platform_cost_in_cents": 4,
        "input_cache_read_cost_in_cents": 8,
        "input_cache_write_cost_in_cents": 16,
        "web_search_count": 1,
        "web_search_cost_in_cents": 32,
    }
    save(machine, "c1", 15, 10, {"a": 1070}, totals={"total_charged_usage": charged})
    events = machine.events("warp")
    assert sums(events) == {"input": 100, "output": 20, "cache_read": 900, "cache_create_5m": 50}
    assert events.select("cost_usd_provided", "web_search_requests").rows() == [(0.63, 1)]


def test_a_fork_counts_only_what_it_adds(machine):
    fork = {"forked_from_server_conversation_token": "server-c1"}
    save(machine, "c1", 15, 10, {"a": 9000})
    save(machine, "unsent", 16, 10, {"a": 9000}, server_conversation_token=None, **fork)
    save(machine, "continued", 16, 13, {"a": 9500}, **fork)
    save(machine, "from-zero", 17, 2, {"a": 400}, **fork)
    assert credits(machine) == [
        ("2026-03-15", "c1", 10),
        ("2026-03-16", "continued", 3),
        ("2026-03-17", "from-zero", 2),
    ]


@pytest.mark.parametrize(
    ("platform", "folder"),
    [
        ("darwin", "Library/Group Containers/2BBY89MBSN.dev.warp/Library/Application Support/dev.warp.Warp-Preview"),
        ("win32", "AppData/Local/warp/Warp/data"),
    ],
)
def test_other_systems(tmp_path, platform, folder):
    machine = Machine(tmp_path, platform=platform)
    save(machine, "c1", 15, 10, {}, folder)
    assert credits(machine) == [("2026-03-15", "c1", 10)]


def test_tokens_that_cost_no_credits_are_no_silent_zero(machine):
    save(machine, "c1", 15, 0, {"a": 9000})
    assert credits(machine) == []
    assert machine.skipped() == {"a token total without a cost": 1}


def test_a_last_query_without_a_folder_does_not_lose_the_project(machine):
    path = machine.home / ".local/state/warp-terminal/warp.sqlite"
    data = '{"conversation_usage_metadata": {"credits_spent": 2}}'
    put_rows(path, "agent_conversations", "conversation_id, conversation_data", ("c", data))
    queries = ("2026-03-15 10:00:00", "c", "/work/shop"), ("2026-03-16 10:00:00", "c", None)
    put_rows(path, "ai_queries", "start_ts, conversation_id, working_directory", *queries)
    assert by_day(machine.events("warp"), "project", "credits") == [("2026-03-16", "shop", 2)]
