import pytest

from tests.adapters.pi_entries import PROMPT, entry, header, reply, usage
from tests.adapters.promises import keeps_promises
from tests.support import CANARY, by_day, sums

FOLDER = ".pi/agent/sessions/--work-shop--"
LOG = f"{FOLDER}/2026-03-15T09-00-00-000Z_s1.jsonl"


def test_each_reply_is_a_request(machine):
    first = reply("r1", cacheRead=900, cacheWrite=50, cacheWrite1h=20)
    second = reply("r2", 16, model="gpt-5", provider="openai-codex", input=7, output=30, reasoning=12, cost=0.02)
    machine.append(LOG, header(), PROMPT, first, second)
    events = machine.events("pi")
    assert sums(events) == {
        "input": 107, "output": 38, "reasoning": 12, "cache_read": 900, "cache_create_5m": 30, "cache_create_1h": 20
    }  # fmt: skip
    assert by_day(events, "model", "project", "session_id", "cost_usd_provided", "billing_type", "tools") == [
        ("2026-03-15", "claude-sonnet-4-5", "shop", "s1", 0.01, None, ["bash"]),
        ("2026-03-16", "gpt-5", "shop", "s1", 0.02, "subscription", ["bash"]),
    ]
    keeps_promises(machine, "pi", folder="/work/shop")


def test_a_fork_counts_only_its_own_requests(machine):
    machine.append(LOG, header(), reply("r1"), reply(None, input=5))
    fork = header("a-fork", 16, parentSession=f"/elsewhere/{LOG}")
    machine.append(f"{FOLDER}/fork.jsonl", fork, reply("r1"), reply(None, input=5), reply("r2", 16))
    events = machine.events("pi")
    assert sorted(events.select("session_id", "input_tokens").rows()) == [("a-fork", 100), ("s1", 5), ("s1", 100)]
    assert "elsewhere" not in machine.stored_text()


def test_an_upgrade_that_adds_ids_to_old_lines_doubles_nothing(machine):
    machine.append(LOG, header(), reply(None))
    machine.events("pi")
    (machine.home / LOG).unlink()
    machine.append(LOG, header(version=3), reply(None) | {"id": "0a1b2c3d"})
    assert sums(machine.events("pi")) == {"input": 100, "output": 20}


def test_a_server_that_reuses_response_ids_loses_nothing(machine):
    machine.append(LOG, header(), reply("chatcmpl-7"), reply("chatcmpl-7", input=130))
    assert sums(machine.events("pi")) == {"input": 230, "output": 40}


def test_usage_outside_replies_counts(machine):
    machine.append(
        LOG,
        header(),
        reply("r1", 11),
        entry("compaction", 12, summary=CANARY, usage=usage(1000)),
        entry("model_change", 13, provider="openai", modelId="gpt-5"),
        entry("branch_summary", 13, summary=CANARY, usage=usage(2000)),
        entry("usage", 14, kind="cache_warm", model="claude-haiku-4-5", usage=usage(3000)),
        entry("message", 15, message={"role": "toolResult", "content": CANARY, "usage": usage(4000)}),
    )
    assert machine.events("pi").select("model", "input_tokens").rows() == [
        ("claude-sonnet-4-5", 100),
        ("claude-sonnet-4-5", 1000),
        ("gpt-5", 2000),
        ("claude-haiku-4-5", 3000),
        (None, 4000),
    ]
    assert CANARY not in machine.stored_text()


@pytest.mark.parametrize("cost", [0, -120.5])
def test_a_placeholder_is_no_cost(machine, cost):
    machine.append(LOG, header(), reply("r1", cost=cost))
    assert machine.events("pi").select("input_tokens", "cost_usd_provided").rows() == [(100, None)]


def test_damaged_lines_are_counted(machine):
    machine.append(LOG, header(), '{"type": "mess', reply("r1", input="many"), reply("r2"))
    assert sums(machine.events("pi")) == {"input": 100, "output": 20}
    assert machine.skipped() == {"not valid JSON": 1, "unexpected shape": 1}


@pytest.mark.parametrize(
    ("variable", "log"), [("PI_CODING_AGENT_DIR", "sessions/x/a.jsonl"), ("PI_CODING_AGENT_SESSION_DIR", "a.jsonl")]
)
def test_its_own_variables_move_the_logs(machine, variable, log):
    machine.env[variable] = str(machine.home / "moved")
    machine.append(f"moved/{log}", header(), reply("r1"))
    assert machine.events("pi").height == 1


def test_without_a_response_id_entries_of_one_instant_are_told_apart_by_their_own(machine):
    first, second = reply(None) | {"id": "0000000a"}, reply(None) | {"id": "0000000b"}
    machine.append(".pi/agent/sessions/p/parent.jsonl", header(), first, second, second)
    machine.append(".pi/agent/sessions/p/fork.jsonl", header("s2", 16), first, second)
    assert sums(machine.events("pi")) == {"input": 200, "output": 40}


def test_plain_text_among_a_replys_blocks_costs_no_usage(machine):
    line = reply("r1", input=100.0)
    line["message"]["content"].append("plain")
    machine.append(".pi/agent/sessions/p/s.jsonl", line)
    assert machine.events("pi").select("input_tokens", "tools").rows() == [(100, ["bash"])]
