import json
import os

import pytest

from tests.adapters.databases import put, put_rows
from tests.adapters.promises import keeps_promises
from tests.support import CANARY, Machine, by_day, sums

FOLDER = ".local/share/goose/sessions"
AMOUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cost")
SESSIONS = (
    "id, name, working_dir, created_at, updated_at, provider_name, model_config_json, input_tokens, "
    + ", ".join(f"accumulated_{name}" for name in AMOUNTS)
)
LEDGER = f"id, session_id, created_timestamp, model, cost_source, {', '.join(AMOUNTS)}"


def on(day):
    return 1773568800 + (day - 15) * 86400


def session(machine, day, amounts, id="20260314_1", model="gpt-5", provider="openai", created="09:00", folder=FOLDER):
    config = json.dumps({"model_name": model, "request_params": {"key": CANARY}})
    row = (id, CANARY, "/work/shop", f"2026-03-14 {created}:00", f"2026-03-{day} 10:00:00", provider, config, 99999)
    put_rows(machine.home / folder / "sessions.db", "sessions", SESSIONS, (*row, *amounts))


def request(machine, number, day, amounts, model="gpt-5", source="estimated", id="20260314_1"):
    row = (number, id, on(day), model, source, *amounts)
    put_rows(machine.home / FOLDER / "sessions.db", "usage_ledger", LEDGER, row)


def test_each_ledger_row_is_a_request_whose_input_holds_the_cache(machine):
    session(machine, 16, (1057, 50, 900, 50, 0.1 + 0.2))
    request(machine, 1, 15, (1050, 20, 900, 50, 0.1), "claude-sonnet-4-5")
    request(machine, 2, 16, (7, 30, None, None, 0.2))
    events = machine.events("goose")
    assert sums(events) == {"input": 107, "output": 50, "cache_read": 900, "cache_create_5m": 50}
    assert by_day(events, "model", "provider", "project", "cost_usd_provided", "is_aggregate") == [
        ("2026-03-15", "claude-sonnet-4-5", None, "shop", 0.1, False),
        ("2026-03-16", "gpt-5", "openai", "shop", 0.2, False),
    ]
    keeps_promises(machine, "goose", folder="/work/shop")


@pytest.mark.parametrize(
    ("runs_between", "expected"),
    [
        (True, [("2026-03-15", 100), ("2026-03-16", 30), ("2026-03-18", 7)]),
        (False, [("2026-03-17", 130), ("2026-03-18", 7)]),
    ],
)
def test_a_total_that_is_carried_into_the_ledger_counts_once(machine, runs_between, expected):
    for day, prompt in (15, 100), (16, 130):
        session(machine, day, (prompt, 20, None, None, None))
        if runs_between:
            machine.events("goose")
    request(machine, 1, 17, (130, 20, 0, 0, None), None, "carried_forward")
    request(machine, 2, 18, (7, 5, 0, 0, None))
    session(machine, 18, (137, 25, 0, 0, None))
    events = machine.events("goose")
    assert by_day(events, "input_tokens") == expected
    assert set(events["model"]) == {"gpt-5"}


def test_a_session_file_and_its_import_into_the_database_count_once(machine):
    header = {"working_dir": "/work/shop", "accumulated_input_tokens": 100, "accumulated_output_tokens": 20}
    machine.append(f"{FOLDER}/old.jsonl", header | {"description": CANARY}, {"created": on(15), "content": CANARY})
    assert by_day(machine.events("goose"), "input_tokens", "project") == [("2026-03-15", 100, "shop")]
    session(machine, 16, (130, 25, None, None, None), "old")
    assert by_day(machine.events("goose"), "input_tokens") == [("2026-03-15", 100), ("2026-03-16", 30)]
    assert CANARY not in machine.stored_text()


def test_two_machines_first_sessions_of_a_day_are_two_sessions(machine, tmp_path):
    other = Machine(tmp_path, "laptop-b")
    for host, created in (machine, "09:00"), (other, "09:30"):
        session(host, 15, (150, 20, 0, 0, None), created=created)
        request(host, 1, 15, (100, 20, 0, 0, None))
        events = host.events("goose")
    assert sums(events) == {"input": 300, "output": 40}


@pytest.mark.parametrize("configured", ["gpt-5", "default"])
def test_requests_made_through_another_agent_are_left_to_its_logs(machine, configured):
    session(machine, 15, (100, 20, 0, 0, None), model=configured, provider="codex-acp")
    request(machine, 1, 15, (100, 20, 0, 0, None))
    machine.events("goose")
    session(machine, 16, (107, 25, 0, 0, None), model="glm-5")
    request(machine, 2, 16, (7, 5, 0, 0, None), "glm-5")
    assert sums(machine.events("goose")) == {"input": 7, "output": 5}


def test_a_damaged_row_is_counted_and_the_sessions_total_covers_it(machine):
    session(machine, 15, (107, 25, 0, 0, None))
    request(machine, 1, 15, ("many", 20, 0, 0, None))
    request(machine, 2, 15, (7, 5, 0, 0, None))
    assert sums(machine.events("goose")) == {"input": 107, "output": 25}
    assert machine.skipped() == {"unexpected shape": 1}


@pytest.mark.parametrize(
    ("platform", "variables", "folder"),
    [
        ("darwin", {}, FOLDER),
        ("win32", {}, "AppData/Roaming/Block/goose/data/sessions"),
        ("linux", {"GOOSE_PATH_ROOT": "~/moved"}, "moved/data/sessions"),
    ],
)
def test_where_the_logs_are(tmp_path, platform, variables, folder):
    machine = Machine(tmp_path, platform=platform)
    machine.env |= variables
    session(machine, 15, (100, 20, 0, 0, None), folder=folder)
    assert machine.events("goose").height == 1


def test_a_change_to_another_agent_keeps_the_requests_that_it_cannot_have_served(machine):
    session(machine, 16, (107, 25, 0, 0, None), model="default", provider="claude-acp")
    request(machine, 1, 15, (100, 20, 0, 0, None), "gpt-5")
    request(machine, 2, 16, (7, 5, 0, 0, None), "claude-sonnet-4-5")
    assert sums(machine.events("goose")) == {"input": 100, "output": 20}


def test_requests_count_once_without_a_usable_session_row(machine):
    request(machine, 1, 15, (100, 20, 0, 0, None))
    request(machine, 2, 15, (7, 5, 0, 0, None), id="deleted")
    for prompt in 100, "many":
        session(machine, 15, (prompt, 20, 0, 0, None))
        assert sums(machine.events("goose")) == {"input": 107, "output": 25}


def test_a_relayed_request_stays_out_when_its_session_row_is_lost(machine):
    request(machine, 1, 15, (100, 20, 0, 0, None))
    for prompt in 100, "many":
        session(machine, 15, (prompt, 20, 0, 0, None), provider="codex")
        assert machine.events("goose").height == 0


@pytest.mark.parametrize("times", [{"created_at": on(15), "updated_at": None}, {"updated_at": on(15) * 1000}, {}])
def test_a_session_counts_however_its_times_are_given(machine, times):
    row = {"id": "s1", "accumulated_input_tokens": 100.0, "accumulated_output_tokens": 20}
    os.utime(put(machine, f"{FOLDER}/sessions.db", "sessions", row | times), (on(16), on(16)))
    assert by_day(machine.events("goose"), "input_tokens") == [("2026-03-15" if times else "2026-03-16", 100)]
