import os

from tests.adapters.databases import put_rows
from tests.adapters.promises import keeps_promises
from tests.support import CANARY, by_day, sums

PROJECT = ".cursor/projects/work-my-shop"
TRANSCRIPT = f"{PROJECT}/agent-transcripts/chat-1/chat-1.jsonl"
MARCH_15, DAY = 1_773_568_800, 86_400


def text(characters):
    return CANARY.ljust(characters, "x")


def line(role, characters, *blocks):
    return {"role": role, "message": {"content": [{"type": "text", "text": text(characters)}, *blocks]}}


def save(machine, path, seconds, *lines):
    os.utime(machine.append(path, *lines), (seconds, seconds))


def summarize(machine, seconds):
    row = ("chat-1", "gpt-5", CANARY, seconds * 1000)
    path = machine.home / ".cursor/ai-tracking/ai-code-tracking.db"
    put_rows(path, "conversation_summaries", "conversationId, model, title, updatedAt", row)


def test_a_turn_is_estimated_from_its_prompt_and_all_its_answers(machine):
    tool = {"type": "tool_use", "name": "Shell", "input": {"command": CANARY}}
    save(
        machine, TRANSCRIPT, MARCH_15 + DAY, line("user", 40), line("assistant", 80, tool), "{x", line("assistant", 41)
    )
    machine.write(f"{PROJECT}/.workspace-trusted", {"workspacePath": "/work/my-shop"})
    summarize(machine, MARCH_15)
    events = machine.events("cursor-agent")
    assert sums(events) == {"input": 10, "output": 31}
    assert by_day(events, "model", "project", "tools", "tokens_estimated") == [
        ("2026-03-15", "gpt-5", "my-shop", ["Shell"], True)
    ]
    assert machine.skipped() == {"not valid JSON": 1}
    keeps_promises(machine, "cursor-agent", folder="/work/my-shop")


def test_old_turns_keep_their_day_and_a_stale_summary_does_not_date_new_ones(machine):
    summarize(machine, MARCH_15)
    save(machine, TRANSCRIPT, MARCH_15, line("user", 40), line("assistant", 80))
    machine.events("cursor-agent")
    save(machine, TRANSCRIPT, MARCH_15 + DAY, line("user", 40), line("assistant", 120), line("user", 40))
    assert by_day(machine.events("cursor-agent"), "output_tokens") == [("2026-03-15", 20), ("2026-03-16", 30)]


def test_a_text_transcript_counts_once_beside_its_json_twin(machine):
    answer = ["assistant:", "[Thinking]", f"  {text(24)}", "[Tool call] Read", f"  path: {CANARY}", "[Tool result]"]
    lines = ["user:", text(40), "", *answer, f"  {text(999)}", text(80)]
    save(machine, f"{PROJECT}/agent-transcripts/chat-1.txt", MARCH_15, *lines)
    save(machine, TRANSCRIPT, MARCH_15, line("user", 40), line("assistant", 80))
    events = machine.events("cursor-agent")
    assert sums(events) == {"input": 10, "output": 20, "reasoning": 6}
    assert by_day(events, "model", "project", "tools") == [("2026-03-15", None, "shop", ["Read"])]
    keeps_promises(machine, "cursor-agent", folder="work-my-shop")


def test_a_subagent_names_its_parent(machine):
    path = f"{PROJECT}/agent-transcripts/chat-1/subagents/child.jsonl"
    save(machine, path, MARCH_15, line("user", 40), line("assistant", 80))
    assert machine.events("cursor-agent").select("session_id", "parent_session_id").rows() == [("child", "chat-1")]


def test_it_is_off_until_asked_for(machine):
    save(machine, TRANSCRIPT, MARCH_15, line("user", 40), line("assistant", 80))
    machine.refresh()
    assert machine.table("events").is_empty()
