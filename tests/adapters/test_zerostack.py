import pytest

from tests.adapters.promises import keeps_promises
from tests.support import CANARY, by_day, sums

SESSIONS = ".local/share/zerostack/sessions"


def save(machine, day, provider, input, output, read=0, write=0, cost=0.0, name="s1"):
    session = {
        "id": "s1",
        "name": CANARY,
        "messages": [{"role": "user", "content": CANARY, "estimated_tokens": 5}],
        "updated_at": f"2026-03-{day}T10:00:00.123456789+00:00",
        "total_input_tokens": input,
        "total_output_tokens": output,
        "total_cached_input_tokens": read,
        "total_cache_creation_input_tokens": write,
        "total_cost": cost,
        "total_estimated_tokens": 99_999,
        "model": f"{provider}-model",
        "provider": provider,
        "working_dir": "/work/shop",
    }
    machine.write(f"{SESSIONS}/{name}.json", session)


def test_a_session_and_its_copy_count_once(machine, caplog):
    save(machine, 15, "openai", 1000, 50, read=600, cost=0.25)
    save(machine, 15, "openai", 1000, 50, read=600, cost=0.25, name="copy")
    machine.write(f"{SESSIONS}/damaged.json", '{"id": "s2", ')
    events = machine.events("zerostack")
    assert sums(events) == {"input": 400, "cache_read": 600, "output": 50}
    assert by_day(events, "model", "project", "cost_usd_provided") == [("2026-03-15", "openai-model", "shop", 0.25)]
    assert "damaged.json: not valid JSON" in caplog.text
    keeps_promises(machine, "zerostack", folder="/work/shop")


@pytest.mark.parametrize(("provider", "write"), [("Anthropic", 0), ("my-proxy", 100)])
def test_anthropics_input_has_no_cache_in_it(machine, provider, write):
    save(machine, 15, provider, 1000, 50, read=600, write=write)
    assert machine.events("zerostack").select("input_tokens", "cost_usd_provided").rows() == [(1000, None)]


def test_growth_falls_on_its_day_in_the_terms_of_its_provider(machine):
    save(machine, 15, "anthropic", 100, 50, read=5000, cost=0.25)
    machine.events("zerostack")
    save(machine, 16, "openai", 1100, 80, read=5600, cost=1)
    assert by_day(machine.events("zerostack"), "model", "input_tokens", "cache_read_tokens", "cost_usd_provided") == [
        ("2026-03-15", "anthropic-model", 100, 5000, 0.25),
        ("2026-03-16", "openai-model", 400, 600, 0.75),
    ]
