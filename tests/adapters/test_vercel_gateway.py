import pytest

from tests.adapters.promises import keeps_promises
from tests.support import CANARY, by_day, sums

AGENT = "vercel-gateway"


@pytest.fixture
def report(machine):
    machine.env["SPENDLAKE_VERCEL_GATEWAY_DIR"] = str(machine.home / "reports")
    return lambda name, *rows: machine.write(f"reports/{name}.json", {"results": rows})


def row(cost, **others):
    counts = {"input_tokens": 1000, "cached_input_tokens": 600, "cache_creation_input_tokens": 100}
    return {"total_cost": cost, "output_tokens": 50, "reasoning_tokens": 20, "note": CANARY, **counts, **others}


def test_a_row_is_a_days_cost_and_tokens(machine, report):
    report("march", row(1.5, day="2026-03-15", model="openai/gpt-5"), row("damaged", day="2026-03-16"))
    events = machine.events(AGENT)
    assert sums(events) == {"input": 300, "cache_read": 600, "cache_create_5m": 100, "output": 30, "reasoning": 20}
    assert by_day(events, "model", "cost_usd_provided", "project", "is_aggregate") == [
        ("2026-03-15", "openai/gpt-5", 1.5, None, True)
    ]
    assert machine.skipped() == {"unexpected shape": 1}
    keeps_promises(machine, AGENT)


def test_a_growing_day_counts_its_largest_reading(machine, report):
    report("morning", row(1, day="2026-03-15"))
    machine.events(AGENT)
    report("evening", row(3, day="2026-03-15"))
    report("stale", row(2, day="2026-03-15"))
    assert by_day(machine.events(AGENT), "cost_usd_provided") == [("2026-03-15", 3)]


def test_a_report_by_model_is_dated_by_its_name_and_replaces_the_days_total(machine, report):
    report("march", row(3, day="2026-03-15"), row(4, day="2026-03-16"))
    report("2026-03-15", row(1, model="a"), row(2, model="b"))
    report("2026-03-16", row(1, model="a"))
    assert set(by_day(machine.events(AGENT), "model", "cost_usd_provided")) == {
        ("2026-03-15", "a", 1),
        ("2026-03-15", "b", 2),
        ("2026-03-16", None, 4),
    }


def test_rows_that_cannot_be_dated_or_would_overlap_are_skipped(machine, report):
    report("2026-03-01_2026-03-31", row(9, model="a"))
    report("2026-03-15", row(9, tag="team"), row(9, hour="2026-03-15T10:00:00Z"))
    assert machine.events(AGENT).is_empty()
    assert sorted(machine.skipped().values()) == [1, 2]


def test_one_users_share_is_not_taken_for_the_days_total(machine, report):
    report("users", row(1, day="2026-03-15", user="a"), row(2, day="2026-03-15", user="b"))
    assert machine.events(AGENT).is_empty()
    assert machine.skipped() == {"not a report by day or by model": 2}
