from datetime import date

import pytest

from tests.adapters.databases import put
from tests.adapters.promises import keeps_promises
from tests.support import CANARY, sums

STORE = ".zcode/cli/db/db.sqlite"
NOON = 1_788_264_000_000  # 2026-09-01T12:00:00Z


def request(name, prompt, output, cached=0, written=0, reasoning=0, **more):
    about = {"id": name, "session_id": "s1", "turn_id": "t1", "model_id": "GLM-5.2", "started_at": NOON}
    counts = {"input_tokens": prompt, "output_tokens": output, "reasoning_tokens": reasoning}
    cache = {"cache_read_input_tokens": cached, "cache_creation_input_tokens": written}
    return about | counts | cache | {"completed_at": NOON + 5, "error_message": CANARY, **more}


def test_cache_and_reasoning_are_taken_out_of_the_counts_that_hold_them(machine):
    put(machine, STORE, "session", {"id": "s1", "directory": "/work/app", "title": CANARY})
    put(machine, STORE, "tool_usage", {"session_id": "s1", "turn_id": "t1", "tool_name": "Bash"})
    later = request("r2", 200, 20, started_at=NOON + 6, completed_at=None)
    put(machine, STORE, "model_usage", request("r1", 1000, 80, 600, 100, 30), later)
    events = machine.events("zcode")
    assert sums(events) == {"input": 500, "output": 70, "reasoning": 30, "cache_read": 600, "cache_create_5m": 100}
    assert events.select("model", "day", "project").row(0) == ("GLM-5.2", date(2026, 9, 1), "app")
    assert events["tools"].to_list() == [["Bash"], []]
    keeps_promises(machine, "zcode", folder="/work/app")


@pytest.mark.parametrize(("total", "output"), [(180, 50), (210, 80)])
def test_the_total_tells_whether_output_holds_reasoning(machine, total, output):
    put(machine, STORE, "model_usage", request("r1", 100, 80, reasoning=30, provider_total_tokens=total))
    assert sums(machine.events("zcode")) == {"input": 100, "output": output, "reasoning": 30}


def test_an_updated_row_counts_once_and_a_damaged_one_costs_nothing_else(machine):
    put(machine, STORE, "model_usage", request("r1", 100, 1, completed_at=None))
    machine.events("zcode")
    put(machine, STORE, "model_usage", request("r1", 100, 10), request("r2", CANARY, 1), request("r3", -1, 1))
    assert sums(machine.events("zcode")) == {"input": 100, "output": 10}
    assert machine.skipped() == {"unexpected shape": 2}
