import json

import pytest

from tests.adapters.databases import put, put_rows
from tests.adapters.promises import keeps_promises
from tests.support import CANARY, by_day, sums


def reply(total, cached=0, output=20):
    usage = {"input": {"cached": cached, "uncached": max(total - cached, 0), "total": total}, "output": output}
    calls = [{"type": "tool-call", "name": "shell", "parsed": CANARY}]
    return {"role": "assistant", "content": CANARY, "toolCalls": calls, "usage": usage}


def save(machine, id, day, message, model="glm-5", protocol="standard", parent=None):
    path = machine.home / ".local/share/octofriend/sqlite.db"
    config = json.dumps({"version": "octo-model/v1", "model": {"model": model, "type": protocol, "baseUrl": CANARY}})
    node = (id, 1, id + 100, parent, 1773568800000 + (day - 15) * 86400000)
    item = (id + 100, id + 200, config if model else "octo-no-model-recorded")
    put_rows(path, "trees", "id, name, cwd, updated_at", (1, "s1", "/work/shop", 0))
    put_rows(path, "tree_nodes", "id, tree_id, history_item_id, parent_id, created_at", node)
    put_rows(path, "history_items", "id, llm_ir_id, model_json", item)
    put_rows(path, "llm_irs", "id, json", (id + 200, json.dumps({"version": "octo-llm-ir/v1", "ir": message})))


def test_each_reply_counts_once_however_many_branches_share_it(machine):
    save(machine, 1, 15, {"role": "user", "content": [{"type": "text", "content": CANARY}]})
    save(machine, 2, 15, reply(1000, 900), parent=1)
    machine.events("octofriend")
    save(machine, 3, 16, reply(7), "gpt-5", parent=2)
    save(machine, 4, 17, reply(7), None, parent=2)
    events = machine.events("octofriend")
    assert sums(events) == {"input": 114, "output": 60, "cache_read": 900}
    assert by_day(events, "model", "project", "session_id", "tools") == [
        ("2026-03-15", "glm-5", "shop", "s1", ["shell"]),
        ("2026-03-16", "gpt-5", "shop", "s1", ["shell"]),
        ("2026-03-17", None, "shop", "s1", ["shell"]),
    ]
    assert machine.skipped() == {}
    keeps_promises(machine, "octofriend", folder="/work/shop")


def test_over_anthropics_protocol_the_total_has_no_cache_reads_in_it(machine):
    save(machine, 1, 15, reply(100, 900), protocol="anthropic")
    assert sums(machine.events("octofriend")) == {"input": 100, "output": 20, "cache_read": 900}


def test_a_damaged_reply_is_counted(machine):
    save(machine, 1, 15, reply(100, output="many"))
    save(machine, 2, 15, reply(7))
    assert sums(machine.events("octofriend")) == {"input": 7, "output": 20}
    assert machine.skipped() == {"unexpected shape": 1}


@pytest.mark.parametrize("protocol", ["standard", "anthropic"])
def test_a_reply_needs_neither_a_cache_count_nor_a_total(machine, protocol):
    path = ".local/share/octofriend/sqlite.db"
    usage = {"input": {"uncached": 100.0, "cached": None}, "output": 20}
    put(machine, path, "trees", {"id": 1, "name": "s1", "cwd": None})
    put(machine, path, "llm_irs", {"id": 1, "json": {"ir": {"role": "assistant", "usage": usage}}})
    put(machine, path, "history_items", {"id": 1, "llm_ir_id": 1, "model_json": {"model": {"type": protocol}}})
    put(machine, path, "tree_nodes", {"id": 1, "tree_id": 1, "history_item_id": 1, "created_at": 1773568800000})
    assert sums(machine.events("octofriend")) == {"input": 100, "output": 20}
