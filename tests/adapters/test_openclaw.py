import json

import pytest
import zstandard

from tests.adapters.databases import put_rows
from tests.adapters.pi_entries import PROMPT, header, reply
from tests.adapters.promises import keeps_promises
from tests.support import by_day, sums

SESSIONS = ".openclaw/agents/main/sessions"
DATABASE = ".openclaw/agents/main/agent/openclaw-agent.sqlite"


def save(machine, seq, entry, session="s1", frame=None):
    row = (f"{session}{seq}", session, seq, None if frame else json.dumps(entry), frame)
    return put_rows(machine.home / DATABASE, "transcript_events", "id, session_id, seq, event_json, event_zstd", row)


def compressed(*entries):
    return zstandard.compress("".join(f"{json.dumps(entry)}\n" for entry in entries).encode())


def cold(*entries):
    rows = ({"kind": "event", "row": {"seq": seq, "event_json": json.dumps(one)}} for seq, one in enumerate(entries))
    return compressed({"kind": "header", "version": 1}, *rows, {"kind": "identity", "row": {"seq": 0}})


def test_rows_are_read_as_text_and_as_frames_while_the_store_grows(machine):
    save(machine, 0, header())
    save(machine, 0, header("s2", cwd="/work/blog"), "s2")
    save(machine, 1, PROMPT)
    save(machine, 2, None, frame=compressed(reply("r1", cacheRead=900, cacheWrite=50, cacheWrite1h=20)))
    machine.events("openclaw")
    save(machine, 1, reply("r2", 16, model="gpt-5", input=7, output=30, reasoningTokens=12, cost=0), "s2")
    events = machine.events("openclaw")
    assert sums(events) == {
        "input": 107, "output": 38, "reasoning": 12, "cache_read": 900, "cache_create_5m": 30, "cache_create_1h": 20
    }  # fmt: skip
    assert by_day(events, "model", "project", "session_id", "cost_usd_provided") == [
        ("2026-03-15", "claude-sonnet-4-5", "shop", "s1", 0.01),
        ("2026-03-16", "gpt-5", "blog", "s2", None),
    ]
    keeps_promises(machine, "openclaw", folder="/work/shop")


def test_files_trajectories_and_migrated_rows_count_once(machine):
    machine.append(f"{SESSIONS}/s1.jsonl", header(), reply("r1"))
    machine.append(f"{SESSIONS}/s1.trajectory.jsonl", {"type": "model.completed", "data": reply("r1")["message"]})
    assert machine.events("openclaw").height == 1
    save(machine, 0, header())
    save(machine, 1, reply("r1"))
    assert sums(machine.events("openclaw")) == {"input": 100, "output": 20}


def test_every_kind_of_archive_is_read(machine):
    machine.append(f"{SESSIONS}/a.jsonl.reset.2026-03-16T00-00-00Z", header("a"), reply("r1"))
    machine.write(f"{SESSIONS}/b.jsonl.deleted.2026-03-16T00-00-00Z.zst", compressed(header("b"), reply("r2")))
    machine.write(f"{SESSIONS}/cold/{'0' * 64}.jsonl.zst", cold(header("c"), reply("r3")))
    path = save(machine, 0, header())
    plain, packed = ("d", "identity", json.dumps(reply("r4")).encode()), ("e", "zstd", compressed(reply("r5")))
    put_rows(path, "session_transcript_archives", "session_id, encoding, archive_blob", plain, packed)
    put_rows(
        path, "session_transcript_cold_archives", "session_id, archive_blob", ("c", None), ("f", cold(reply("r6")))
    )
    assert sorted(machine.events("openclaw")["session_id"]) == list("abcdef")
    assert machine.skipped() == {}


def test_requests_made_through_another_agent_are_left_to_its_logs(machine):
    machine.append(f"{SESSIONS}/s1.jsonl", header(), reply("r1", provider="claude-cli"), reply("r2"))
    assert machine.events("openclaw")["message_id"].to_list() == ["r2"]


def test_damaged_rows_are_counted(machine):
    save(machine, 0, None, frame=b"not a frame")
    save(machine, 1, reply("r1", output=None))
    save(machine, 2, reply("r2"))
    assert machine.events("openclaw").select("session_id", "message_id").rows() == [("s1", "r2")]
    assert machine.skipped() == {"damaged compression": 1, "unexpected shape": 1}


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({}, ".clawdbot"),
        ({}, ".moltbot"),
        ({"OPENCLAW_PROFILE": "work"}, ".openclaw-work"),
        ({"OPENCLAW_HOME": "~/moved"}, "moved/.openclaw"),
        ({"OPENCLAW_STATE_DIR": "~/moved"}, "moved"),
    ],
)
def test_where_the_logs_are(machine, variables, folder):
    machine.env |= variables
    machine.append(f"{folder}/agents/main/sessions/s1.jsonl", header(), reply("r1"))
    assert machine.events("openclaw").height == 1


@pytest.mark.parametrize(("table", "is_reported"), [("auth_profile_store", False), ("renamed_events", True)])
def test_a_database_from_before_it_held_transcripts_is_no_changed_schema(machine, caplog, table, is_reported):
    put_rows(machine.home / DATABASE, table, "id, store_json", ("primary", "{}"))
    machine.append(f"{SESSIONS}/s1.jsonl", header(), reply("r1"))
    assert machine.events("openclaw").height == 1
    assert ("changed schema" in caplog.text) == is_reported


def test_a_database_that_lost_its_transcripts_is_reported(machine, caplog):
    put_rows(machine.home / DATABASE, "auth_profile_store", "id, store_json", ("primary", "{}"))
    put_rows(machine.home / DATABASE, "transcript_entries", "id, event_json", (1, "{}"))
    machine.events("openclaw")
    assert "changed schema" in caplog.text


@pytest.mark.parametrize("provider", ["google-gemini-cli", "openai-codex", "codex"])
def test_backends_with_a_home_of_their_own_are_counted_here(machine, provider):
    machine.append(f"{SESSIONS}/s1.jsonl", header(), reply("r1", provider=provider))
    assert sums(machine.events("openclaw")) == {"input": 100, "output": 20}


def test_a_rewritten_branch_repeats_replies_without_a_response_id_and_adds_nothing(machine):
    for day in 15, 16:
        line = reply(None, day) | {"id": f"entry-{day}"}
        line["message"]["timestamp"] = 1773568790000
        save(machine, day, line)
    assert by_day(machine.events("openclaw"), "input_tokens") == [("2026-03-15", 100)]
