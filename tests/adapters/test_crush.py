import pytest

from tests.adapters.databases import put, put_rows
from tests.adapters.promises import keeps_promises
from tests.support import CANARY, Machine, by_day, sums

SESSIONS = "id, parent_session_id, title, prompt_tokens, completion_tokens, cost, updated_at"
MESSAGES = "id, session_id, role, parts, model, provider, created_at"


def save(machine, id, day, cost, model="gpt-5", parent=None, listed_in=".local/share/crush"):
    project = machine.home.parent / "projects/shop"
    listed = [{"path": str(project), "data_dir": str(project / ".crush")}, {"path": "/gone", "data_dir": ".crush"}]
    machine.write(f"{listed_in}/projects.json", {"projects": listed})
    time = 1773568800 + (day - 15) * 86400
    path = put_rows(project / ".crush/crush.db", "sessions", SESSIONS, (id, parent, CANARY, 9000, 50, cost, time))
    reply = (f"{id}{day}a", id, "assistant", CANARY, model, "openai", time)
    put_rows(path, "messages", MESSAGES, reply, (f"{id}{day}u", id, "user", CANARY, "", None, time + 1))


def test_rows_have_a_cost_and_no_tokens_and_a_subagent_is_in_its_parent(machine):
    save(machine, "s1", 15, 0.75)
    save(machine, "child", 15, 0.25, parent="s1")
    events = machine.events("crush")
    assert sums(events) == {}
    assert by_day(events, "cost_usd_provided", "model", "project") == [("2026-03-15", 0.75, "gpt-5", "shop")]
    machine.env["SPENDLAKE_CRUSH_DIR"] = str(machine.home.parent / "projects")
    keeps_promises(machine, "crush")


def test_growth_falls_on_its_day_and_model_and_sums_to_the_sessions_cost(machine):
    for day, cost, model in (15, 0.1, "gpt-5"), (16, 0.3, "gpt-5-mini"), (17, 0.3, "gpt-5-mini"):
        save(machine, "s1", day, cost, model)
        events = machine.events("crush")
    assert by_day(events, "cost_usd_provided", "model") == [
        ("2026-03-15", 0.1, "gpt-5"),
        ("2026-03-16", 0.2, "gpt-5-mini"),
    ]


def test_a_damaged_row_is_counted(machine):
    save(machine, "s1", 15, "much")
    save(machine, "s2", 15, 0.5)
    assert machine.events("crush")["cost_usd_provided"].to_list() == [0.5]
    assert machine.skipped() == {"unexpected shape": 1}


def test_a_damaged_list_of_projects_is_reported(machine, caplog):
    machine.write(".local/share/crush/projects.json", '{"projects": [')
    machine.refresh("crush")
    assert "projects.json: not valid JSON" in caplog.text


@pytest.mark.parametrize(
    ("platform", "variables", "folder"),
    [
        ("darwin", {}, ".local/share/crush"),
        ("win32", {}, "AppData/Local/crush"),
        ("win32", {"XDG_DATA_HOME": "~/data"}, "data/crush"),
        ("linux", {"CRUSH_GLOBAL_DATA": "~/moved"}, "moved"),
    ],
)
def test_where_the_list_of_projects_is(tmp_path, platform, variables, folder):
    machine = Machine(tmp_path, platform=platform)
    machine.env |= variables
    save(machine, "s1", 15, 0.5, listed_in=folder)
    assert machine.events("crush").height == 1


@pytest.mark.parametrize(("messages", "model"), [([], None), (["gpt-5", "glm-5", None], "glm-5")])
def test_a_cost_counts_whatever_the_messages_and_the_list_lack(machine, messages, model):
    listed = [{"path": str(machine.home / "shop"), "data_dir": None}]
    machine.write(".local/share/crush/projects.json", {"projects": listed})
    session = {"id": "s1", "parent_session_id": None, "cost": 0.5, "updated_at": 1773568800000}
    put(machine, "shop/.crush/crush.db", "sessions", session)
    for named in messages:
        put(machine, "shop/.crush/crush.db", "messages", {"session_id": "s1", "model": named})
    assert by_day(machine.events("crush"), "cost_usd_provided", "model") == [("2026-03-15", 0.5, model)]
