from tests.adapters.promises import keeps_promises
from tests.support import CANARY, by_day, sums


def save(machine, id, day, messages, cost, subagents=0.0, root=".codewhale", **others):
    metadata = {
        "id": id,
        "title": CANARY,
        "created_at": "2026-03-15T09:00:00Z",
        "updated_at": f"2026-03-{day}T10:00:00Z",
        "message_count": messages,
        "total_tokens": 5000,
        "model": "deepseek-v4-pro",
        "workspace": "/work/shop",
        "cost": {
            "session_cost_usd": cost,
            "session_cost_cny": cost * 7,
            "subagent_cost_usd": subagents,
            "displayed_cost_high_water_usd": cost + subagents,
            "unpriced_reasons": [CANARY],
        },
    }
    machine.write(f"{root}/sessions/{id}.json", {"metadata": metadata | others, "messages": [CANARY]})


def fork(machine, id, day, messages, cost):
    origin = {"parent_session_id": "s1", "forked_from_message_count": 4, "created_at": "2026-03-16T09:00:00Z"}
    save(machine, id, day, messages, cost, **origin)


def costs(machine):
    return sorted(by_day(machine.events("codewhale"), "session_id", "cost_usd_provided"))


def test_a_session_is_a_cost_without_tokens(machine, caplog):
    save(machine, "s1", 15, 4, 0.5, 0.25)
    save(machine, "s1", 15, 2, 0.25, root=".deepseek")
    machine.write(".codewhale/sessions/session_boot_owners.json", {"s1": "boot_1"})
    machine.write(".codewhale/sessions/s2.json", '{"metadata": {"id"')
    events = machine.events("codewhale")
    assert sums(events) == {}
    assert events["cost_usd_provided"].sum() == 0.75
    assert set(by_day(events, "model", "provider", "project")) == {
        ("2026-03-15", "deepseek-v4-pro", "deepseek", "shop")
    }
    assert "s2.json: not valid JSON" in caplog.text
    assert "boot_owners" not in caplog.text
    keeps_promises(machine, "codewhale", folder="/work/shop")


def test_growth_falls_on_its_day(machine):
    save(machine, "s1", 15, 4, 0.5)
    costs(machine)
    save(machine, "s1", 16, 6, 2)
    assert costs(machine) == [("2026-03-15", "s1", 0.5), ("2026-03-16", "s1", 1.5)]


def test_a_fork_counts_what_it_adds_to_the_copied_cost(machine):
    save(machine, "s1", 15, 4, 1)
    costs(machine)
    save(machine, "s1", 17, 8, 5)
    fork(machine, "used", 16, 6, 1.5)
    fork(machine, "unused", 16, 4, 1)
    assert costs(machine) == [("2026-03-15", "s1", 1), ("2026-03-16", "used", 0.5), ("2026-03-17", "s1", 4)]


def test_a_fork_whose_start_was_never_seen_doubles_nothing(machine):
    save(machine, "s1", 17, 8, 5)
    fork(machine, "f", 16, 6, 1.5)
    costs(machine)
    fork(machine, "f", 18, 8, 2.5)
    assert costs(machine) == [("2026-03-17", "s1", 5), ("2026-03-18", "f", 1)]


def test_a_fork_without_its_parent_counts_whole(machine):
    fork(machine, "f", 16, 6, 1.5)
    assert costs(machine) == [("2026-03-16", "f", 1.5)]


def test_a_session_that_the_agent_could_not_price_is_no_silent_zero(machine):
    save(machine, "s1", 15, 4, 0)
    assert costs(machine) == []
    assert machine.skipped() == {"a token total without a cost": 1}


def test_a_parent_that_goes_on_does_not_take_back_what_its_fork_spent(machine):
    def save(id, day, cost, **more):
        metadata = {"id": id, "updated_at": f"2026-03-{day}T10:00:00Z", "cost": {"session_cost_usd": cost}, **more}
        machine.write(f".codewhale/sessions/{id}.json", {"metadata": metadata})

    save("parent", 14, 1.0)
    save("fork", 15, 1.5, parent_session_id="parent", created_at="2026-03-15T09:00:00Z")
    machine.events("codewhale")
    save("parent", 16, 3.0)
    days = by_day(machine.events("codewhale"), "cost_usd_provided")
    assert days == [("2026-03-14", 1.0), ("2026-03-15", 0.5), ("2026-03-16", 2.0)]
