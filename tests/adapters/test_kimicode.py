import pytest

from tests.adapters.promises import keeps_promises
from tests.support import CANARY, Machine, by_day, sums

MARCH_15, DAY = 1773568800000, 86400000
SESSIONS = ".kimi-code/sessions/wd_shop_0a1b"
LOG = f"{SESSIONS}/s1/agents/main/wire.jsonl"


def used(at=0, alias="k2", scope="turn", fresh=100, read=0, written=0):
    usage = {"inputOther": fresh, "output": 20, "inputCacheRead": read, "inputCacheCreation": written}
    return {"type": "usage.record", "model": alias, "usage": usage, "usageScope": scope, "time": MARCH_15 + at}


def step(id, at=0, model="kimi-k2.5", **counts):
    record = used(at, **counts)
    begin, call, end = (
        {"type": "context.append_loop_event", "event": event, "time": MARCH_15 + at}
        for event in (
            {"type": "step.begin"},
            {"type": "tool.call", "name": "Bash", "args": {"command": CANARY}},
            {"type": "step.end", "usage": record["usage"], "messageId": id},
        )
    )
    appended = {"type": "agent.message.appended", "message": {"message": CANARY, "meta": {"usage": record["usage"]}}}
    return [begin, {"type": "llm.request", "model": model, "modelAlias": "k2"}, record, call, end, appended]


def test_a_request_that_is_logged_three_times_counts_once(machine):
    machine.write(f"{SESSIONS}/s1/state.json", {"cwd": "/work/shop", "title": CANARY})
    lines = [*step("m1", read=900, written=50), *step("m2", DAY, "kimi-k3", fresh=7)]
    machine.append(LOG, *lines[:3])
    assert machine.events("kimicode").height == 1
    machine.append(LOG, *lines[3:])
    events = machine.events("kimicode")
    assert sums(events) == {"input": 107, "output": 40, "cache_read": 900, "cache_create_5m": 50}
    assert by_day(events, "model", "project", "message_id", "tools") == [
        ("2026-03-15", "kimi-k2.5", "shop", "m1", ["Bash"]),
        ("2026-03-16", "kimi-k3", "shop", "m2", ["Bash"]),
    ]
    keeps_promises(machine, "kimicode", folder="/work/shop")


def test_forks_subagents_and_compaction(machine):
    completed = {"type": "subagent.completed", "usage": used()["usage"]}
    machine.append(LOG, *step("m1"), completed, used(2, scope="session"))
    machine.append(f"{SESSIONS}/s1/agents/agent-0/wire.jsonl", *step("m2", 1))
    machine.append(f"{SESSIONS}/a-fork/agents/main/wire.jsonl", *step("m1"), {"type": "forked"}, *step("m3", 3))
    assert machine.events("kimicode").select("message_id", "session_id", "subagent").rows() == [
        ("m1", "s1", None),
        ("m2", "s1", "subagent"),
        (None, "s1", None),
        ("m3", "a-fork", None),
    ]


def test_without_request_lines_the_config_resolves_an_alias(machine):
    machine.write(".kimi-code/config.toml", f'[models.k2]\nmodel = "kimi-k2"\n[providers.p]\napi_key = "{CANARY}"')
    machine.write(f"{SESSIONS}/s1/state.json", {"workDir": "/work/shop"})
    machine.append(LOG, used(), used(1, alias="removed"))
    assert machine.events("kimicode").select("model", "project").rows() == [("kimi-k2", "shop"), ("removed", "shop")]
    assert CANARY not in machine.stored_text()


def test_damaged_lines_are_counted(machine):
    machine.append(LOG, '{"type": "usage', used(fresh=-1), used(1))
    assert sums(machine.events("kimicode")) == {"input": 100, "output": 20}
    assert machine.skipped() == {"not valid JSON": 1, "unexpected shape": 1}


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({"KIMI_CODE_HOME": "~/moved"}, "moved"),
        ({}, "Library/Application Support/kimi-desktop/daimon-share/daimon/runtime/kimi-code/home"),
    ],
)
def test_where_the_logs_are(tmp_path, variables, folder):
    machine = Machine(tmp_path, platform="darwin")
    machine.env |= variables
    machine.append(f"{folder}/sessions/wd_a/s1/agents/main/wire.jsonl", used())
    assert machine.events("kimicode").height == 1


def test_lines_without_alias_or_scope_still_give_the_model_and_the_replys_id(machine):
    for number, model in enumerate(["kimi-k2.5", "glm-5"]):
        machine.append(
            ".kimi-code/sessions/wd_shop/session_1/agents/main/wire.jsonl",
            {"type": "llm.request", "model": model},
            {
                "type": "usage.record",
                "time": 1773568800000 + number,
                "model": "k2",
                "usage": {"inputOther": 9, "output": 2},
            },
            {"type": "context.append_loop_event", "event": {"type": "step.end", "messageId": f"m{number}"}},
        )
    assert machine.events("kimicode").select("model", "message_id").rows() == [("kimi-k2.5", "m0"), ("glm-5", "m1")]
