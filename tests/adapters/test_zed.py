import json

import pytest
import zstandard

from tests.adapters.databases import put, put_rows
from tests.adapters.promises import keeps_promises
from tests.support import CANARY, Machine, by_day, sums

DATABASE = ".local/share/zed/threads/threads.db"
COLUMNS = "id, summary, updated_at, data_type, data, parent_id, folder_paths"


def thread(total, turns, model="claude-sonnet-4-5", **fields):
    usage = {"cumulative_token_usage": total, "request_token_usage": turns}
    return json.dumps({"messages": [CANARY], "model": {"provider": "anthropic", "model": model}} | usage | fields)


def save(machine, id, day, document, parent=None, path=DATABASE):
    data = zstandard.compress(document.encode()) if isinstance(document, str) else document
    row = (id, CANARY, f"2026-03-{day}T10:00:00.123456789+00:00", "zstd", data, parent, "/work/shop\n/work/tools")
    put_rows(machine.home / path, "threads", COLUMNS, row)


def test_the_cumulative_total_counts_and_subagents_are_threads(machine):
    total = {
        "input_tokens": 100,
        "output_tokens": 20,
        "cache_creation_input_tokens": 50,
        "cache_read_input_tokens": 900,
    }
    save(machine, "t1", 15, thread(total, {"u1": {"input_tokens": 60}}, speed="fast"))
    save(machine, "t2", 16, thread({"input_tokens": 7}, {}, "gpt-5"), parent="t1")
    events = machine.events("zed")
    assert sums(events) == {"input": 107, "output": 20, "cache_read": 900, "cache_create_5m": 50}
    assert by_day(events, "model", "project", "speed", "parent_session_id") == [
        ("2026-03-15", "claude-sonnet-4-5", "shop", "fast", None),
        ("2026-03-16", "gpt-5", "shop", None, "t1"),
    ]
    keeps_promises(machine, "zed", folder="/work/shop")


def test_turns_stand_in_until_the_cumulative_total_passes_them(machine):
    turns = {"u1": {"input_tokens": 60}, "u2": {"input_tokens": 40}}
    for day, total, more in (15, 0, 0), (16, 30, 30), (17, 500, 45), (18, 500, 45):
        save(
            machine, "t1", day, thread({"input_tokens": total} if total else {}, turns | {"u3": {"input_tokens": more}})
        )
        events = machine.events("zed")
    assert by_day(events, "input_tokens") == [("2026-03-15", 100), ("2026-03-16", 30), ("2026-03-17", 370)]


def test_the_first_schema_with_plain_json_and_a_list_of_requests(machine):
    worktrees = [{"worktree_path": "/work/blog", "git_state": {"current_branch": "main", "diff": CANARY}}]
    repeated = [{"input_tokens": 100}] * 3
    document = thread({"input_tokens": 100}, repeated, initial_project_snapshot={"worktree_snapshots": worktrees})
    row = ("t1", CANARY, "2026-03-15T10:00:00+00:00", "json", document)
    put_rows(machine.home / DATABASE, "threads", "id, summary, updated_at, data_type, data", row)
    assert machine.events("zed").select("input_tokens", "project", "git_branch").rows() == [(100, "blog", "main")]
    assert CANARY not in machine.stored_text()


def test_damaged_threads_are_counted(machine):
    save(machine, "t1", 15, b"not a frame")
    save(machine, "t2", 15, '{"title')
    save(machine, "t3", 15, thread({"input_tokens": "many"}, {}))
    save(machine, "t4", 15, thread({"input_tokens": 7}, {}))
    assert sums(machine.events("zed")) == {"input": 7}
    assert machine.skipped() == {"damaged compression": 1, "not valid JSON": 1, "implausible count": 1}


@pytest.mark.parametrize(
    ("platform", "folder"),
    [
        ("darwin", "Library/Application Support/Zed"),
        ("win32", "AppData/Local/Zed"),
        ("linux", ".var/app/dev.zed.Zed/data/zed"),
    ],
)
def test_where_the_logs_are(tmp_path, platform, folder):
    machine = Machine(tmp_path, platform=platform)
    save(machine, "t1", 15, thread({"input_tokens": 7}, {}), path=f"{folder}/threads/threads.db")
    assert machine.events("zed").height == 1


def test_nulls_around_the_total_cost_no_usage(machine):
    thread = {"cumulative_token_usage": {"input_tokens": 100.0}, "request_token_usage": None, "model": None}
    thread["initial_project_snapshot"] = {"worktree_snapshots": None}
    row = {"id": "t1", "updated_at": "2026-03-15T10:00:00.123456789+00:00", "data_type": "json", "data": thread}
    put(machine, ".local/share/zed/threads/threads.db", "threads", row)
    assert by_day(machine.events("zed"), "input_tokens") == [("2026-03-15", 100)]
