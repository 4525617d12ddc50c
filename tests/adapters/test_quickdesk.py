from tests.adapters.promises import keeps_promises
from tests.support import CANARY, by_day, sums

MARCH_15 = 1_773_568_800_000
METRICS = "metrics/metrics-2026-03-15.jsonl"


def request(input, output, **others):
    line = {"Model": "claude-sonnet-4-5", "InputTokens": input, "OutputTokens": output, "session_id": "s1"}
    return {"_aws": {"Timestamp": MARCH_15 + input}, "Prompt": CANARY, **line, **others}


def test_requests_are_counted_and_other_metrics_are_not(machine):
    lines = request(100, 10, CostUSD=0.25), {"ToolName": "read"}, "{x", request(200, 20), request(200, 20)
    machine.append(f".quickwork/{METRICS}", *lines)
    events = machine.events("quickdesk")
    assert sums(events) == {"input": 300, "output": 30}
    assert by_day(events, "model", "session_id", "project", "cost_usd_provided") == [
        ("2026-03-15", "claude-sonnet-4-5", "s1", None, 0.25),
        ("2026-03-15", "claude-sonnet-4-5", "s1", None, None),
    ]
    assert machine.skipped() == {"not valid JSON": 1}
    keeps_promises(machine, "quickdesk")


def test_profiles_are_followed_and_a_migrated_line_counts_once(machine):
    machine.env["QUICKWORK_HOME"] = str(machine.home / "quick")
    entries = [{"id": "a", "data_path": "data/a"}, {"id": "b", "data_path": str(machine.home / "elsewhere")}]
    machine.write("quick/profiles.json", {"entries": entries})
    machine.append(f"quick/{METRICS}", request(1, 1))
    machine.append(f"quick/data/a/{METRICS}", request(1, 1), request(20, 1))
    machine.append(f"elsewhere/{METRICS}", request(300, 1))
    assert sums(machine.events("quickdesk")) == {"input": 321, "output": 3}


def test_a_line_without_a_time_takes_the_day_of_its_file(machine):
    machine.write(".quickwork/profiles.json", "damaged")
    machine.append(".quickwork/metrics/metrics-2026-03-17.jsonl", request(100, 10, _aws=None))
    assert by_day(machine.events("quickdesk"), "input_tokens") == [("2026-03-17", 100)]
