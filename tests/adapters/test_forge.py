import json

import pytest

from tests.adapters.databases import put_rows
from tests.adapters.promises import keeps_promises
from tests.support import CANARY, by_day, sums

COLUMNS = "conversation_id, title, workspace_id, context, created_at, updated_at"
SYSTEM = f"{CANARY}\n<current_working_directory>/work/shop</current_working_directory>\n{CANARY}"


def usage(prompt, output=20, cached=0, kind="actual", cost=None):
    counts = {"prompt": prompt, "completion": output, "cached": cached}
    return {f"{name}_tokens": {kind: count} for name, count in counts.items()} | {"cost": cost}


def reply(*counts, model="gpt-5", **fields):
    calls = [{"name": "shell", "arguments": CANARY}]
    text = {"role": "Assistant", "content": CANARY, "model": model, "tool_calls": calls}
    return {"message": {"text": text}, "usage": usage(*counts, **fields)}


def summary(*counts, **fields):
    return {"message": {"text": {"role": "User", "content": CANARY}}, "usage": usage(*counts, **fields)}


def save(machine, day, *messages, id="c1", created="09:00:00.123456789", folder=".forge", system=SYSTEM):
    opening = [{"message": {"text": {"role": "System", "content": system}}}, {"message": {"tool": {"output": CANARY}}}]
    context = json.dumps({"messages": [*opening, *messages]})
    row = (id, CANARY, 42, context, f"2026-03-14 {created}", f"2026-03-{day} 10:00:00.5")
    put_rows(machine.home / folder / ".forge.db", "conversations", COLUMNS, row)


def test_a_request_falls_on_the_day_of_the_first_save_that_has_it(machine):
    first = reply(1000, 20, 900, cost=0.25)
    save(machine, 15, first)
    machine.events("forge")
    save(machine, 16, first, reply(7, 30, kind="Approx", model="glm-5"))
    events = machine.events("forge")
    assert sums(events) == {"input": 107, "output": 50, "cache_read": 900}
    assert by_day(events, "model", "project", "cost_usd_provided", "tokens_estimated", "tools") == [
        ("2026-03-15", "gpt-5", "shop", 0.25, False, ["shell"]),
        ("2026-03-16", "glm-5", "shop", None, True, ["shell"]),
    ]
    assert CANARY not in machine.stored_text()


def test_a_summary_adds_only_what_was_never_seen(machine):
    save(machine, 15, reply(100, cost=0.25), reply(200, cost=0.25))
    machine.events("forge")
    save(machine, 16, summary(700, 60, cost=1), reply(50))
    machine.events("forge")
    save(machine, 17, summary(700, 60, cost=1), summary(50), reply(9))
    events = machine.events("forge")
    assert sorted(by_day(events, "input_tokens", "output_tokens", "is_aggregate")) == [
        ("2026-03-15", 100, 20, False),
        ("2026-03-15", 200, 20, False),
        ("2026-03-16", 50, 20, False),
        ("2026-03-16", 400, 20, True),
        ("2026-03-17", 9, 20, False),
    ]
    assert events["cost_usd_provided"].sum() == 1
    assert set(events["model"]) == {"gpt-5"}
    keeps_promises(machine, "forge", folder="/work/shop")


def test_a_clone_counts_only_its_own_requests(machine):
    save(machine, 15, summary(700), reply(100))
    save(machine, 16, summary(700), reply(100), reply(30), id="a-clone")
    save(machine, 17, reply(100), reply(100), id="other", created="09:00:01")
    assert sorted(machine.events("forge").select("session_id", "input_tokens").rows()) == [
        ("a-clone", 30), ("c1", 100), ("c1", 700), ("other", 100), ("other", 100)
    ]  # fmt: skip


def test_text_between_the_tags_is_no_folder(machine):
    save(machine, 15, reply(100), system=SYSTEM.replace("/work/shop", CANARY))
    assert machine.events("forge")["project"].to_list() == [None]
    assert CANARY not in machine.stored_text()


def test_a_damaged_message_is_counted(machine):
    save(machine, 15, reply("many"), reply(100))
    assert sums(machine.events("forge")) == {"input": 100, "output": 20}
    assert machine.skipped() == {"unexpected shape": 1}


@pytest.mark.parametrize(("variables", "folder"), [({}, "forge"), ({"FORGE_CONFIG": "~/moved"}, "moved")])
def test_where_the_logs_are(machine, variables, folder):
    machine.env |= variables
    save(machine, 15, reply(100), folder=folder)
    assert machine.events("forge").height == 1


def test_conversations_that_share_only_a_whole_second_are_no_clones(machine):
    for id in "c1", "c2":
        save(machine, 15, reply(100), id=id, created="09:00:00")
    assert sums(machine.events("forge")) == {"input": 200, "output": 40}


def test_a_reply_without_text_counts(machine):
    message = reply(100.0)
    message["message"]["text"]["content"] = None
    save(machine, 15, message)
    assert sums(machine.events("forge")) == {"input": 100, "output": 20}


def test_a_time_with_a_zone_keeps_it(machine):
    row = ("c1", "", 42, json.dumps({"messages": [reply(100)]}), "2026-03-15T22:00:00-05:00", None)
    put_rows(machine.home / ".forge/.forge.db", "conversations", COLUMNS, row)
    assert by_day(machine.events("forge")) == [("2026-03-16",)]
