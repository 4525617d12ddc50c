from datetime import date

import pytest

from tests.adapters.promises import keeps_promises
from tests.support import CANARY, sums

NOON = 1_788_264_000  # 2026-09-01T12:00:00Z


def usage(prompt, output, cached=0, written=0, reasoning=0, **more):
    names = ("inputTokens", "outputTokens", "cachedReadTokens", "cacheCreationTokens", "reasoningTokens")
    return dict(zip(names, (prompt, output, cached, written, reasoning), strict=True)) | {"modelCalls": 2, **more}


def update(second, kind, **fields):
    params = {"update": {"sessionUpdate": kind, **fields}, "_meta": {"agentTimestampMs": (NOON + second) * 1000}}
    return {"timestamp": NOON + second, "method": "_x.ai/session/update", "params": params}


def turn(second, prompt, counts):
    return update(second, "turn_completed", prompt_id=prompt, agent_result=CANARY, usage=counts)


def session(machine, name, *lines, **summary):
    folder = f".grok/sessions/%2Fwork%2Fapp/{name}"
    machine.write(f"{folder}/summary.json", {"current_model_id": "grok-build", "session_summary": CANARY, **summary})
    machine.append(f"{folder}/updates.jsonl", *lines)


def test_a_turn_has_a_row_for_each_model(machine):
    models = {"grok-4": usage(1000, 80, 600, 100, 30, costUsdTicks=25 * 10**8), "mini": usage(200, 20, modelCalls=1)}
    chunk = update(0, "agent_message_chunk", content={"text": CANARY})
    session(machine, "s1", chunk, turn(1, "p1", usage(1200, 100, 600, 100, 30, modelUsage=models)), head_branch="main")
    events = machine.events("grok")
    assert sums(events) == {"input": 500, "output": 70, "reasoning": 30, "cache_read": 600, "cache_create_5m": 100}
    rows = events.sort("model").select("model", "cost_usd_provided", "is_aggregate").rows()
    assert rows == [("grok-4", 0.25, True), ("mini", None, False)]
    assert events.select("day", "project", "git_branch").row(0) == (date(2026, 9, 1), "app", "main")
    keeps_promises(machine, "grok", folder="/work/app")


@pytest.mark.parametrize("flag", ["costIsPartial", "usageIsIncomplete"])
def test_a_doubtful_cost_is_left_out(machine, flag):
    session(machine, "s1", turn(1, "p1", usage(100, 10, costUsdTicks=10**10, **{flag: True})))
    assert machine.events("grok").select("model", "cost_usd_provided").rows() == [("grok-build", None)]


def test_a_fork_whose_original_is_gone_keeps_the_first_day(machine):
    first = turn(1, "p1", usage(100, 10))
    copy = first | {"timestamp": NOON + 86_400}
    session(machine, "s0", copy, turn(86_401, "p2", usage(200, 20)), forked_at="2026-09-02T12:00:00Z")
    assert machine.events("grok")["day"].to_list() == [date(2026, 9, 1), date(2026, 9, 2)]
    session(machine, "s1", first)
    assert machine.events("grok").select("session_id", "input_tokens").rows() == [("s1", 100), ("s0", 200)]


def test_a_subagent_counts_by_itself_only_if_it_outlives_its_parents_turn(machine):
    spawns = (
        update(0, "subagent_spawned", child_session_id=child, parent_prompt_id="p1", subagent_type="explore")
        for child in ("quick", "slow")
    )
    session(machine, "s1", *spawns)
    session(machine, "quick", turn(1, "p2", usage(200, 20)), session_kind="subagent")
    assert sums(machine.events("grok")) == {"input": 200, "output": 20}
    session(machine, "s1", turn(2, "p1", usage(300, 30)))
    session(machine, "slow", turn(3, "p3", usage(400, 40)), session_kind="subagent")
    session(machine, "unannounced", turn(1, "p4", usage(50, 5)), session_kind="subagent_fork")
    rows = machine.events("grok").select("input_tokens", "parent_session_id", "subagent").rows()
    assert rows == [(300, None, None), (400, "s1", "explore")]


def test_damaged_lines_cost_nothing_else(machine):
    session(machine, "s1", "{", turn(1, "p1", usage(CANARY, 1)), turn(2, "p2", None), turn(3, "p3", usage(100, 10)))
    assert sums(machine.events("grok")) == {"input": 100, "output": 10}
    assert machine.skipped() == {"not valid JSON": 1, "implausible count": 1}


@pytest.mark.parametrize(("parent", "fork"), [("s1", "s2"), ("s2", "s1")])
def test_a_fork_without_a_time_leaves_its_copies_to_the_parent(machine, parent, fork):
    session(machine, parent, turn(1, "p1", usage(100, 10)))
    session(machine, fork, turn(1, "p1", usage(100, 10)), turn(2, "p2", usage(200, 20)), parent_session_id=parent)
    assert machine.events("grok").select("session_id", "input_tokens").rows() == [(parent, 100), (fork, 200)]
