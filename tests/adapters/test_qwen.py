from datetime import date

from tests.adapters.promises import keeps_promises
from tests.support import CANARY, sums

CHAT = ".qwen/projects/-work-app/chats/s1.jsonl"


def line(uuid, **more):
    about = {"sessionId": "s1", "timestamp": "2026-09-01T12:00:00Z", "cwd": "/work/app", "gitBranch": "main"}
    return {"uuid": uuid, **about, **more}


def telemetry(uuid, prompt, cached, output, thoughts, total, **more):
    values = {"input": prompt, "cached_content": cached, "output": output, "thoughts": thoughts, "total": total}
    event = {f"{name}_token_count": count for name, count in values.items()}
    event |= {"event.name": "qwen-code.api_response", "model": "qwen3-coder", "response_id": f"r-{uuid}"}
    event |= {"response_text": CANARY, **more}
    return line(uuid, type="system", subtype="ui_telemetry", systemPayload={"uiEvent": event})


def assistant(uuid, prompt, cached, output, thoughts, total):
    values = {"prompt": prompt, "cachedContent": cached, "candidates": output, "thoughts": thoughts, "total": total}
    usage = {f"{name}TokenCount": count for name, count in values.items()}
    parts = [{"text": CANARY}, {"functionCall": {"name": "run_shell_command", "args": CANARY}}]
    return line(uuid, type="assistant", model="qwen3-coder", usageMetadata=usage, message={"parts": parts})


def test_telemetry_and_the_answer_that_repeats_it_are_one_request(machine):
    machine.append(CHAT, telemetry("u1", 1000, 600, 80, 30, 1080), assistant("u2", 1000, 600, 80, 30, 1080))
    events = machine.events("qwen")
    assert sums(events) == {"input": 400, "cache_read": 600, "output": 50, "reasoning": 30}
    facts = events.select("model", "day", "project", "git_branch", "tools").rows()
    assert facts == [("qwen3-coder", date(2026, 9, 1), "app", "main", ["run_shell_command"])]
    keeps_promises(machine, "qwen", folder="/work/app")


def test_output_that_leaves_reasoning_out_is_told_by_the_total(machine):
    machine.append(CHAT, telemetry("u1", 1000, 0, 50, 30, 1080))
    assert sums(machine.events("qwen")) == {"input": 1000, "output": 50, "reasoning": 30}


def test_a_subagent_and_an_answer_without_telemetry(machine):
    machine.append(CHAT, telemetry("u1", 100, 0, 10, 0, 110, subagent_name="memory"))
    machine.append(CHAT, assistant("u2", 200, 0, 20, 0, 220))
    assert set(machine.events("qwen").select("subagent", "input_tokens").rows()) == {("memory", 100), (None, 200)}


def test_a_fork_adds_only_its_own_requests(machine):
    first, fork = telemetry("u1", 100, 0, 10, 0, 110), {"sessionId": "s0"}
    machine.append(CHAT, first)
    copy = first | fork | {"forkedFrom": {"sessionId": "s1"}}
    machine.append(CHAT.replace("s1", "s0"), copy, telemetry("u2", 200, 0, 20, 0, 220) | fork)
    assert set(machine.events("qwen").select("session_id", "input_tokens").rows()) == {("s1", 100), ("s0", 200)}


def test_damaged_records_cost_nothing_else(machine):
    machine.append(CHAT, "{", telemetry("u1", CANARY, 0, 1, 0, 1), telemetry("u2", 100, 0, 10, 0, 110))
    assert sums(machine.events("qwen")) == {"input": 100, "output": 10}
    assert machine.skipped() == {"not valid JSON": 1, "unexpected shape": 1}


def test_reasoning_never_exceeds_what_the_total_leaves_for_it(machine):
    usage = {"promptTokenCount": 100, "totalTokenCount": 110, "candidatesTokenCount": 10, "thoughtsTokenCount": 14}
    line = {"type": "assistant", "uuid": "a", "timestamp": "2026-03-15T10:00:00Z", "usageMetadata": usage}
    machine.append(".qwen/projects/p/chats/s.jsonl", line)
    assert sums(machine.events("qwen")) == {"input": 100, "reasoning": 10}
