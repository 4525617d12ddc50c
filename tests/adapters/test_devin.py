from datetime import date

from tests.adapters.databases import put
from tests.adapters.promises import keeps_promises
from tests.support import CANARY, sums

CLI = ".local/share/devin/cli"
NOON = 1_788_264_000  # 2026-09-01T12:00:00Z


def step(number, prompt, output, cached=0, written=0, **more):
    metrics = {"prompt_tokens": prompt, "completion_tokens": output, "cached_tokens": cached}
    metrics["extra"] = {"cache_creation_input_tokens": written}
    return {"step_id": number, "timestamp": "2026-09-02T12:00:00Z", "message": CANARY, "metrics": metrics, **more}


def transcript(machine, *steps, name="s1", **more):
    about = {"session_id": name, "agent": {"model_name": "swe-1.5"}}
    machine.write(f"{CLI}/transcripts/{name}.json", about | {"steps": steps, **more})


def session(machine):
    row = {"id": "s1", "working_directory": "/work/app", "model": "other", "created_at": NOON, "title": CANARY}
    put(machine, f"{CLI}/sessions.db", "sessions", row)


def test_a_step_with_tokens_and_acus(machine):
    session(machine)
    calls = [{"function_name": "exec", "arguments": CANARY}]
    first = step(1, 1000, 50, 600, 100, extra={"committed_acu_cost": 0.25}, tool_calls=calls)
    transcript(machine, first, final_metrics={"total_prompt_tokens": 1000})
    events = machine.events("devin")
    assert sums(events) == {"input": 300, "output": 50, "cache_read": 600, "cache_create_5m": 100}
    facts = events.select("model", "day", "project", "credits", "cost_usd_provided", "tools").rows()
    assert facts == [("swe-1.5", date(2026, 9, 2), "app", 0.25, None, ["exec"])]
    keeps_promises(machine, "devin", folder="/work/app")


def test_older_steps_are_disjoint_and_count_once_in_two_sessions(machine):
    session(machine)
    metrics = {"input_tokens": 1000, "output_tokens": 50, "cache_read_tokens": 600, "cache_creation_tokens": 100}
    old = {"step_id": 1, "metrics": {}, "metadata": {"request_id": "r1", "generation_model": "m", "metrics": metrics}}
    transcript(machine, old)
    transcript(machine, old | {"timestamp": "2026-09-03T00:00:00Z"}, name="s2")
    events = machine.events("devin")
    assert sums(events) == {"input": 1000, "output": 50, "cache_read": 600, "cache_create_5m": 100}
    assert events.select("model", "day").rows() == [("m", date(2026, 9, 1))]


def test_totals_without_steps_grow_on_their_own_days(machine):
    for day, prompt in ((1, 100), (2, 300)):
        last = {"step_id": day, "timestamp": f"2026-09-0{day}T12:00:00Z"}
        transcript(machine, last, final_metrics={"total_prompt_tokens": prompt})
        events = machine.events("devin")
    assert events.select("day", "input_tokens").rows() == [(date(2026, 9, 1), 100), (date(2026, 9, 2), 200)]


def test_a_damaged_step_in_a_growing_transcript_costs_nothing_else(machine):
    transcript(machine, step(1, 100, 10))
    machine.events("devin")
    transcript(machine, step(1, 100, 10), step(2, CANARY, 1), step(3, 200, 20))
    assert sums(machine.events("devin")) == {"input": 300, "output": 30}
    assert machine.skipped() == {"implausible count": 1}
