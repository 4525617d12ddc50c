import pytest

from tests.adapters.databases import put, put_rows
from tests.adapters.promises import keeps_promises
from tests.support import CANARY, Machine, by_day, sums

COUNTS = "input_tokens, output_tokens, reasoning_tokens, cache_read_tokens, cache_write_tokens"
SESSIONS = f"id, model, started_at, parent_session_id, cwd, git_branch, system_prompt, estimated_cost_usd, {COUNTS}"
ROUTES = (
    "row, session_id, model, billing_provider, billing_base_url, billing_mode, task, first_seen, last_seen, "
    f"estimated_cost_usd, actual_cost_usd, {COUNTS}"
)


def on(day):
    return 1773568800.5 + (day - 15) * 86400


def session(machine, counts, id="s1", cost=0, parent=None, active=15, folder=".hermes"):
    path = machine.home / folder / "state.db"
    put_rows(path, "sessions", SESSIONS, (id, "gpt-5", on(14), parent, "/work/shop", "main", CANARY, cost, *counts))
    put_rows(path, "messages", "timestamp, session_id, content", (on(active), id, CANARY))


def route(machine, model, counts, last, first=15, id="s1", task="", mode="", url="https://a", costs=(0, 0)):
    row = (id + model + task + url, id, model, "openai", f"{url}/{CANARY}", mode, task, on(first), on(last))
    put_rows(machine.home / ".hermes/state.db", "session_model_usage", ROUTES, (*row, *costs, *counts))


def test_each_model_and_side_request_has_its_own_total(machine):
    session(machine, (107, 60, 12, 900, 50))
    route(machine, "gpt-5", (100, 30, 12, 900, 0), 15, costs=(0.25, 0.5))
    route(machine, "claude-sonnet-4-5", (7, 30, 0, 0, 50), 16, mode="subscription_included")
    route(machine, "gpt-5", (40, 5, 0, 0, 0), 17, task="compression", costs=(0.125, 0))
    events = machine.events("hermes")
    assert sums(events) == {"input": 147, "output": 53, "reasoning": 12, "cache_read": 900, "cache_create_5m": 50}
    assert by_day(events, "model", "project", "cost_usd_provided", "billing_type") == [
        ("2026-03-15", "gpt-5", "shop", 0.5, None),
        ("2026-03-16", "claude-sonnet-4-5", "shop", None, "subscription"),
        ("2026-03-17", "gpt-5", "shop", 0.125, None),
    ]
    keeps_promises(machine, "hermes", folder="/work/shop")


def test_growth_falls_on_its_day_and_a_stale_store_adds_nothing(machine):
    for day, fresh, cost in (15, 100, 0.25), (16, 130, 0.75), (15, 100, 0.25):
        session(machine, (fresh, 0, 0, 0, 0), cost=cost)
        route(machine, "gpt-5", (fresh, 0, 0, 0, 0), day, costs=(cost, 0))
        events = machine.events("hermes")
    assert by_day(events, "input_tokens", "cost_usd_provided") == [("2026-03-15", 100, 0.25), ("2026-03-16", 30, 0.5)]


def test_the_upgrade_to_totals_by_model_doubles_nothing(machine):
    session(machine, (100, 20, 0, 0, 0))
    assert by_day(machine.events("hermes"), "input_tokens") == [("2026-03-15", 100)]
    route(machine, "gpt-5", (100, 20, 0, 0, 0), 14, first=14)
    assert by_day(machine.events("hermes"), "input_tokens") == [("2026-03-15", 100)]
    session(machine, (130, 25, 0, 0, 0), active=16)
    route(machine, "gpt-5", (130, 25, 0, 0, 0), 16, first=14)
    assert by_day(machine.events("hermes"), "input_tokens") == [("2026-03-15", 100), ("2026-03-16", 30)]


def test_two_endpoints_a_child_and_what_no_route_explains_all_count(machine):
    session(machine, (1110, 0, 0, 0, 0))
    route(machine, "gpt-5", (100, 0, 0, 0, 0), 16)
    route(machine, "gpt-5", (10, 0, 0, 0, 0), 17, url="https://b")
    session(machine, (1, 0, 0, 0, 0), "child", parent="s1", active=18)
    assert machine.events("hermes").select("input_tokens", "parent_session_id").rows() == [
        (1000, None), (100, None), (10, None), (1, "s1")
    ]  # fmt: skip


def test_a_damaged_row_is_counted(machine):
    session(machine, ("many", 20, 0, 0, 0))
    session(machine, (100, 20, None, None, None), "s2")
    assert sums(machine.events("hermes")) == {"input": 100, "output": 20}
    assert machine.skipped() == {"unexpected shape": 1}


@pytest.mark.parametrize(
    ("platform", "variables", "folder"),
    [
        ("linux", {}, ".hermes/profiles/work"),
        ("linux", {"HERMES_HOME": "~/moved"}, "moved"),
        ("win32", {}, "AppData/Local/hermes"),
    ],
)
def test_where_the_logs_are(tmp_path, platform, variables, folder):
    machine = Machine(tmp_path, platform=platform)
    machine.env |= variables
    session(machine, (100, 20, 0, 0, 0), folder=folder)
    assert machine.events("hermes").height == 1


def test_totals_by_model_count_without_a_usable_session_row(machine):
    session(machine, ("many", 20, 0, 0, 0))
    route(machine, "gpt-5", (100, 20, 0, 0, 0), 15)
    route(machine, "gpt-5", (7, 5, 0, 0, 0), 16, id="deleted")
    assert by_day(machine.events("hermes"), "session_id", "input_tokens") == [
        ("2026-03-15", "s1", 100),
        ("2026-03-16", "deleted", 7),
    ]


def test_an_upgrades_copy_that_outlives_its_session_row_doubles_nothing(machine):
    route(machine, "gpt-5", (100, 20, 0, 0, 0), 15, first=14)
    for fresh in 100, "many":
        session(machine, (fresh, 20, 0, 0, 0))
        assert sums(machine.events("hermes")) == {"input": 100, "output": 20}


def test_a_placeholder_price_is_no_cost_and_loses_no_tokens(machine):
    session(machine, (100, 20, 0, 0, 0), cost=-120.0)
    route(machine, "openrouter/auto", (100, 20, 0, 0, 0), 15, costs=(-120.0, 0))
    assert machine.events("hermes").select("input_tokens", "cost_usd_provided").rows() == [(100, None)]


def test_a_session_needs_no_start_time(machine):
    totals = {"model": "gpt-5", "input_tokens": 100.0, "output_tokens": 20}
    put(machine, ".hermes/state.db", "sessions", totals | {"id": "s1", "cwd": "/work/shop"})
    put(machine, ".hermes/state.db", "session_model_usage", totals | {"session_id": "s1", "last_seen": on(15)})
    assert by_day(machine.events("hermes"), "input_tokens", "project") == [("2026-03-15", 100, "shop")]
    assert machine.skipped() == {}
