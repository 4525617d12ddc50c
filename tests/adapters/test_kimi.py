from hashlib import md5

from tests.adapters.promises import keeps_promises
from tests.support import CANARY, by_day, sums

MARCH_15 = 1773568800
SESSIONS = f".kimi/sessions/{md5(b'/work/shop').hexdigest()}"
LOG = f"{SESSIONS}/s1/wire.jsonl"
CONFIG = f"""
default_model = "k2"
[providers.moonshot]
api_key = "{CANARY}"
[models.k2]
model = "kimi-k2.5"
"""


def line(type, at=0, **payload):
    return {"timestamp": MARCH_15 + at, "message": {"type": type, "payload": payload}}


def status(id, at=0, fresh=100, read=0, written=0):
    usage = {"input_other": fresh, "output": 20, "input_cache_read": read, "input_cache_creation": written}
    return line("StatusUpdate", at, token_usage=usage, message_id=id, context_tokens=99999)


def wrapped(inner, at, **fields):
    return line("SubagentEvent", at, event=inner["message"], **fields)


def test_each_status_update_with_usage_is_a_request(machine):
    machine.write(".kimi/config.toml", CONFIG)
    machine.write(".kimi/kimi.json", {"work_dirs": [{"path": "/work/blog"}, {"path": "/work/shop"}]})
    machine.append(
        LOG,
        {"type": "metadata", "protocol_version": "1.10"},
        line("TurnBegin", user_input=CANARY),
        line("ToolCall", function={"name": "Shell", "arguments": CANARY}),
        status("m1", read=900, written=50),
        line("StatusUpdate", token_usage=None, plan_mode=True),
        status("m2", 86400, fresh=7),
    )
    events = machine.events("kimi")
    assert sums(events) == {"input": 107, "output": 40, "cache_read": 900, "cache_create_5m": 50}
    assert by_day(events, "model", "project", "session_id", "tools") == [
        ("2026-03-15", "kimi-k2.5", "shop", "s1", ["Shell"]),
        ("2026-03-16", "kimi-k2.5", "shop", "s1", []),
    ]
    keeps_promises(machine, "kimi", folder="/work/shop")


def test_subagents_and_forks_count_once(machine):
    own = [status("m2", 1), status(None, 2, fresh=7)]
    relayed = [wrapped(inner, 3, agent_id="a1", subagent_type="coder") for inner in own]
    only_relayed = wrapped(status("m3"), 4, task_tool_call_id="call-1")
    machine.append(LOG, status("m1"), *relayed, only_relayed)
    machine.append(f"{SESSIONS}/s1/subagents/a1/wire.jsonl", *own)
    machine.write(f"{SESSIONS}/s1/subagents/a1/meta.json", {"subagent_type": "coder", "description": CANARY})
    machine.append(f"{SESSIONS}/s2/wire.jsonl", status("m1"), *relayed, status("m4", 5))
    assert machine.events("kimi").select("message_id", "session_id", "subagent").rows() == [
        ("m1", "s1", None),
        ("m2", "s1", "coder"),
        (None, "s1", "coder"),
        ("m3", "s1", "subagent"),
        ("m4", "s2", None),
    ]


def test_a_new_default_model_leaves_idle_sessions_alone(machine):
    machine.write(".kimi/config.toml", CONFIG)
    machine.append(LOG, status("m1"))
    machine.events("kimi")
    machine.write(".kimi/config.toml", CONFIG.replace("k2.5", "k3"))
    machine.append(f"{SESSIONS}/s2/wire.jsonl", status("m2", 1))
    assert machine.events("kimi")["model"].to_list() == ["kimi-k2.5", "kimi-k3"]


def test_damage_is_counted_and_a_broken_config_names_no_model(machine):
    machine.write(".kimi/config.toml", "default_model = ")
    machine.append(LOG, '{"timestamp', status("m1", fresh="many"), status("m2"))
    assert machine.events("kimi").select("message_id", "model").rows() == [("m2", None)]
    assert machine.skipped() == {"not valid JSON": 1, "unexpected shape": 1}


def test_a_moved_home_with_the_older_json_config(machine):
    machine.env["KIMI_SHARE_DIR"] = "~/moved"
    machine.write("moved/config.json", {"default_model": "k", "models": {"k": {"model": "kimi-k2"}}})
    machine.append("moved/sessions/0a/s1/wire.jsonl", status("m1"))
    assert machine.events("kimi")["model"].to_list() == ["kimi-k2"]


def test_a_default_that_the_config_does_not_define_is_taken_as_the_model(machine):
    machine.write(".kimi/config.toml", 'default_model = "kimi-k2.5"')
    payload = {"token_usage": {"input_other": 100.0, "output": 20.0, "input_cache_read": None}}
    line = {"timestamp": 1773568800, "message": {"type": "StatusUpdate", "payload": payload}}
    machine.append(".kimi/sessions/hash/s1/wire.jsonl", line)
    assert machine.events("kimi").select("model", "input_tokens", "output_tokens").rows() == [("kimi-k2.5", 100, 20)]
