from datetime import date

import pytest

from tests.adapters.cline_family import entry, prompt
from tests.adapters.opencode_family import NOON, answer, parts, session, tokens
from tests.adapters.promises import keeps_promises
from tests.support import CANARY, sums

STORE = ".local/share/kilo/kilo.db"
TASK = ".config/Code/User/globalStorage/kilocode.kilo-code/tasks/t1"


def test_the_cost_of_a_subagent_is_not_counted_again_in_its_parent(machine):
    own = tokens(100, 10, 5, 600, 200)
    session(machine, STORE, "ses_1", NOON, msg_1=answer(NOON, own, 0.75))
    parts(machine, STORE, "msg_1", {"type": "step-finish", "tokens": own, "cost": 0.25})
    session(machine, STORE, "ses_2", NOON + 1, "ses_1", msg_2=answer(NOON + 2, tokens(200, 20), 0.5))
    events = machine.events("kilo")
    assert sums(events) == {"input": 300, "output": 30, "reasoning": 5, "cache_read": 600, "cache_create_5m": 200}
    assert events.select("cost_usd_provided", "subagent").rows() == [(0.25, None), (0.5, "explore")]
    assert events.select("model", "day", "project").row(0) == ("claude-sonnet-4-5", date(2026, 9, 1), "app")
    keeps_promises(machine, "kilo", folder="/work/app")


def test_the_original_wins_over_a_fork_whose_cost_is_cleared(machine):
    session(machine, STORE, "ses_0", NOON + 5, msg_2=answer(NOON, tokens(100, 10), 0))
    session(machine, STORE, "ses_1", NOON, msg_1=answer(NOON, tokens(100, 10), 0.25))
    assert machine.events("kilo").select("session_id", "cost_usd_provided").rows() == [("ses_1", 0.25)]


@pytest.mark.parametrize("task", [TASK, ".kilocode/cli/global/tasks/t1"])
def test_task_folders_from_before_the_database(machine, task):
    unknown = entry(NOON + 9, 0, 0, details={"usageMissing": True})
    machine.write(f"{task}/ui_messages.json", [entry(NOON, 1000, 50, 600, 100, 0.25), unknown, {"ts": CANARY}])
    machine.write(f"{task}/api_conversation_history.json", [prompt(NOON + 1, "x-ai/grok-code-fast-1")])
    events = machine.events("kilo")
    assert sums(events) == {"input": 300, "output": 50, "cache_read": 600, "cache_create_5m": 100}
    assert events.select("model", "project").rows() == [("x-ai/grok-code-fast-1", "app")]
    assert machine.skipped() == {"usage not reported": 1, "unexpected shape": 1}
    keeps_promises(machine, "kilo", folder="/work/app")
