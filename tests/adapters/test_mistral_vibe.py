import shutil

import pytest

from tests.adapters.promises import keeps_promises
from tests.support import CANARY, by_day, sums

AGENT = "mistral-vibe"
SESSIONS = ".vibe/logs/session"
MARCH_15, DAY = 1773568800000, 86400000


def generation(machine, number, day, prompt, cached, output, current=True):
    folder = f"{SESSIONS}/unified/u1"
    usage = {"inputTokens": prompt, "cachedInputTokens": cached, "outputTokens": output}
    session = {"id": "u1", "updatedAt": MARCH_15 + (day - 15) * DAY, "tokenUsage": usage, "preview": CANARY}
    machine.write(f"{folder}/generations/{number:016}/projection-state.json", {"snapshot": {"session": session}})
    machine.write(f"{folder}/meta.json", meta("u1", day, 0) | {"config": {"model_name": "devstral-2512"}})
    if current:
        machine.write(f"{folder}/CURRENT", {"generation": f"{number:016}"})


def meta(id, day, prompt, parent=None, started=None, **stats):
    return {
        "session_id": id,
        "parent_session_id": parent,
        "start_time": f"2026-03-{started or day}T09:00:00+00:00",
        "end_time": f"2026-03-{day}T10:00:00+00:00",
        "git_branch": "main",
        "environment": {"working_directory": "/work/shop"},
        "title": CANARY,
        "stats": {"session_prompt_tokens": prompt, "session_completion_tokens": 10 * day} | stats,
        "config": {"active_model": "big", "models": [{"name": "devstral-2512", "alias": "big"}], "key": CANARY},
    }


def save(machine, id, *values, folder=SESSIONS, **fields):
    machine.write(f"{folder}/session_{id}/meta.json", meta(id, *values, **fields))


def test_growth_of_the_unified_store_falls_on_its_day(machine):
    generation(machine, 1, 15, 1000, 900, 20)
    machine.events(AGENT)
    shutil.rmtree(machine.home / SESSIONS / "unified/u1/generations")
    generation(machine, 2, 16, 2500, 2000, 50)
    generation(machine, 3, 17, 3000, 2300, 90)
    generation(machine, 4, 18, 9999, 2300, 99, current=False)
    events = machine.events(AGENT)
    assert by_day(events, "input_tokens", "cache_read_tokens", "output_tokens", "model", "project") == [
        ("2026-03-15", 100, 900, 20, "devstral-2512", "shop"),
        ("2026-03-16", 400, 1100, 30, "devstral-2512", "shop"),
        ("2026-03-17", 200, 300, 40, "devstral-2512", "shop"),
    ]
    assert CANARY not in machine.stored_text()


def test_folders_add_up_and_subagents_have_their_own(machine):
    save(machine, "s1", 15, 1000, session_cost=0.25)
    save(machine, "s2", 16, 2000, "s1", session_cached_tokens=1500, folder=f"{SESSIONS}/session_s1/agents")
    generation(machine, 1, 17, 1000, 900, 20)
    events = machine.events(AGENT)
    assert sums(events) == {"input": 1600, "cache_read": 2400, "output": 330}
    assert events.select("model", "git_branch", "subagent", "cost_usd_provided").rows() == [
        ("devstral-2512", "main", None, 0.25),
        ("devstral-2512", "main", "subagent", None),
        ("devstral-2512", "main", None, None),
    ]
    keeps_promises(machine, AGENT, folder="/work/shop")


def test_a_compaction_does_not_repeat_its_parents_total(machine):
    save(machine, "s1", 15, 1000, session_cost=0.25)
    machine.events(AGENT)
    save(machine, "s2", 16, 1300, "s1", session_cost=0.75)
    save(machine, "s3", 17, 2000, "s2", session_cost=1)
    save(machine, "fork", 18, 40, "s1")
    assert machine.events(AGENT).select("session_id", "input_tokens", "output_tokens", "cost_usd_provided").rows() == [
        ("s1", 1000, 150, 0.25),
        ("s2", 300, 10, 0.5),
        ("s3", 700, 10, 0.25),
        ("fork", 40, 180, None),
    ]


def test_a_resumed_session_counts_from_zero_and_a_restored_file_adds_nothing(machine):
    for day, prompt in (15, 1000), (16, 1500), (17, 200), (18, 500), (15, 1000):
        save(machine, "s1", day, prompt, started=15)
        events = machine.events(AGENT)
    assert by_day(events, "input_tokens") == [
        ("2026-03-15", 1000), ("2026-03-16", 500), ("2026-03-17", 200), ("2026-03-18", 300)
    ]  # fmt: skip


def test_the_first_versions_kept_a_session_in_one_file(machine):
    metadata = meta("s1", 15, 1000) | {"end_time": "2026-03-15T12:00:00"}
    metadata["agent_config"] = metadata.pop("config")
    machine.write(f"{SESSIONS}/session_20260315_090000_s1.json", {"metadata": metadata, "messages": [CANARY]})
    assert machine.events(AGENT).select("input_tokens", "model", "project").rows() == [(1000, "devstral-2512", "shop")]


def test_damage_is_reported(machine, caplog):
    generation(machine, 1, 15, "many", 0, 20)
    generation(machine, 2, 16, 100, 0, 20)
    machine.write(f"{SESSIONS}/session_s1/meta.json", meta("s1", 15, 0) | {"stats": {"renamed": 5}})
    assert sums(machine.events(AGENT)) == {"input": 100, "output": 20}
    assert machine.skipped()["implausible count"] == 1
    assert "meta.json: unexpected shape" in caplog.text


@pytest.mark.parametrize("folder", ["moved/logs/session", "saved"])
def test_its_variable_and_its_setting_move_the_logs(machine, folder):
    machine.env["VIBE_HOME"] = "~/moved"
    machine.write("moved/config.toml", '[session_logging]\nsave_dir = "~/saved"')
    save(machine, "s1", 15, 1000, folder=folder)
    assert machine.events(AGENT).height == 1


def unified(machine, folder, **session):
    session |= {"updatedAt": MARCH_15, "tokenUsage": {"inputTokens": 100.0, "outputTokens": 20}}
    path = f"{SESSIONS}/unified/{folder}"
    machine.write(f"{path}/generations/1/projection-state.json", {"snapshot": {"session": session}})
    machine.write(f"{path}/CURRENT", {"generation": "1"})


def test_a_subagent_of_the_unified_store_has_its_root_sessions_model_and_project(machine):
    generation(machine, 1, 16, 1000, 0, 20)
    unified(machine, "child-1", id="child-1", parentSessionId="u1", rootSessionId="u1")
    unified(machine, "child-2", id="child-2", parentSessionId="child-1", rootSessionId="u1")
    unified(machine, "fork", id="fork", parentSessionId="u1", rootSessionId="u1")
    machine.write(f"{SESSIONS}/unified/fork/meta.json", meta("fork", 15, 0) | {"config": {"model_name": "glm-5"}})
    events = machine.events(AGENT).sort("session_id")
    assert events.select("input_tokens", "model", "project", "subagent", "parent_session_id").rows() == [
        (100, "devstral-2512", "shop", "subagent", "u1"),
        (100, "devstral-2512", "shop", "subagent", "child-1"),
        (100, "glm-5", "shop", None, "u1"),
        (1000, "devstral-2512", "shop", None, None),
    ]


def test_a_folders_name_stands_in_for_a_missing_id_and_time(machine):
    unified(machine, "u1")
    stats = {"session_prompt_tokens": 7, "session_completion_tokens": 5}
    machine.write(f"{SESSIONS}/session_20260316_100000_s1/meta.json", {"stats": stats})
    assert by_day(machine.events(AGENT), "session_id", "input_tokens") == [
        ("2026-03-15", "u1", 100),
        ("2026-03-16", "s1", 7),
    ]
