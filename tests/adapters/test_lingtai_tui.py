import pytest

from tests.adapters.promises import keeps_promises
from tests.support import CANARY, by_day, sums

LEDGER = "logs/token_ledger.jsonl"


def request(**others):
    return {"ts": "2026-03-15T10:00:00Z", "input": 1000, "output": 50, "thinking": 20, "cached": 600, **others}


def test_a_registered_project_counts_its_daemons_once(machine):
    project = machine.home.parent / "shop"
    machine.append(".lingtai-tui/registry.jsonl", {"path": str(project)}, "{damaged")
    agent = project / ".lingtai/main"
    machine.write(agent / ".agent.json", {"agent_id": "a1", "llm": {"model": "glm-5", "api_key": CANARY}})
    daemon = request(ts="2026-03-16T10:00:00Z", model="gpt-5", source="daemon", run_id="r1", endpoint=CANARY)
    machine.append(agent / LEDGER, request(), "{damaged", daemon)
    machine.append(agent / "daemons/r1" / LEDGER, daemon)
    events = machine.events("lingtai-tui")
    assert sums(events) == {"input": 800, "cache_read": 1200, "output": 60, "reasoning": 40}
    assert by_day(events, "model", "project", "session_id", "subagent") == [
        ("2026-03-15", "glm-5", "shop", "a1", None),
        ("2026-03-16", "gpt-5", "shop", "a1", "daemon"),
    ]
    assert machine.skipped() == {"not valid JSON": 1}
    keeps_promises(machine, "lingtai-tui")


def test_equal_lines_are_two_requests_and_a_copied_agent_adds_none(machine):
    for folder in ("main", "backup"):
        machine.write(f".lingtai/{folder}/.agent.json", {"agent_id": "a1"})
        machine.append(f".lingtai/{folder}/{LEDGER}", request())
    assert machine.events("lingtai-tui").height == 1
    machine.append(f".lingtai/main/{LEDGER}", request())
    assert machine.events("lingtai-tui").height == 2


def test_the_users_own_home_is_no_project(machine):
    machine.append(".lingtai-tui/registry.jsonl")
    machine.append(f".lingtai/main/{LEDGER}", request())
    assert machine.events("lingtai-tui")["project"].to_list() == [None]


@pytest.mark.parametrize(("endpoint", "output"), [(None, 50), ("https://openrouter.ai/api/v1", 30)])
def test_geminis_output_lacks_the_thinking_only_on_googles_api(machine, endpoint, output):
    machine.append(f".lingtai/main/{LEDGER}", request(model="gemini-3-pro", endpoint=endpoint))
    assert machine.events("lingtai-tui").select("output_tokens", "reasoning_tokens").rows() == [(output, 20)]
