import pytest

from tests.adapters.promises import keeps_promises
from tests.support import CANARY, by_day, sums

FOLDER = ".factory/sessions/-work-shop"


def save(machine, day, fresh, model="gpt-5", id="s1", folder=FOLDER, **others):
    usage = {"inputTokens": fresh, "outputTokens": 30} | others
    settings = {"model": model, "tokenUsage": usage, "inclusiveTokenUsage": {"inputTokens": 99999}}
    for suffix in "", ".bak":
        machine.write(f"{folder}/{id}.settings.json{suffix}", settings)
    start = {"type": "session_start", "title": CANARY, "cwd": "/work/shop"}
    message = {"type": "message", "timestamp": f"2026-03-{day}T10:00:00Z", "message": {"content": CANARY}}
    machine.append(f"{folder}/{id}.jsonl", start, message, {"type": "agent_turn_outcome"}, '{"type": "mess')


def test_the_total_is_dated_by_the_last_message(machine):
    save(machine, 15, 100, thinkingTokens=12, cacheReadTokens=900, cacheCreationTokens=50, factoryCredits=400)
    events = machine.events("droid")
    assert sums(events) == {"input": 100, "output": 18, "reasoning": 12, "cache_read": 900, "cache_create_5m": 50}
    assert by_day(events, "model", "project", "credits") == [("2026-03-15", "gpt-5", "shop", 400)]
    keeps_promises(machine, "droid", folder="/work/shop")


def test_growth_falls_on_its_day_and_model_and_a_stale_total_adds_nothing(machine):
    for day, fresh, model in (15, 100, "gpt-5"), (16, 130, "glm-5"), (17, 100, "gpt-5"):
        save(machine, day, fresh, model)
        events = machine.events("droid")
    assert by_day(events, "input_tokens", "model") == [("2026-03-15", 100, "gpt-5"), ("2026-03-16", 30, "glm-5")]


@pytest.mark.parametrize(
    ("logged", "model"),
    [
        ("custom:My-Sonnet-4-0", "claude-sonnet-4-5"),
        ("custom:GPT-7", "gpt-5"),
        ("custom:chosen-id", "glm-5"),
        ("custom:Removed-0", "custom:Removed-0"),
    ],
)
def test_a_custom_model_is_resolved_and_its_key_is_not_stored(machine, logged, model):
    models = [
        {"model": "gpt-5", "displayName": "GPT", "apiKey": CANARY},
        {"model": "claude-sonnet-4-5", "displayName": "My Sonnet 4", "apiKey": CANARY},
        {"model": "glm-5", "id": "custom:chosen-id"},
    ]
    machine.write(".factory/settings.json", {"customModels": models})
    save(machine, 15, 100, logged)
    assert machine.events("droid")["model"].to_list() == [model]
    assert CANARY not in machine.stored_text()


def test_a_total_without_a_transcript_is_dated_by_its_settings(machine):
    settings = {"tokenUsage": {"inputTokens": 1, "outputTokens": 2}, "providerLockTimestamp": "2026-03-14T10:00:00Z"}
    machine.write(".factory/sessions/s1.settings.json", settings)
    assert by_day(machine.events("droid"), "session_id") == [("2026-03-14", "s1")]


def test_a_damaged_file_is_reported(machine, caplog):
    save(machine, 15, "many")
    save(machine, 15, 100, id="s2")
    assert machine.events("droid")["session_id"].to_list() == ["s2"]
    assert "s1.settings.json: implausible count" in caplog.text


def test_its_own_variable_moves_the_logs(machine):
    machine.env["FACTORY_HOME_OVERRIDE"] = "~/moved"
    save(machine, 15, 100, folder=f"moved/{FOLDER}")
    assert machine.events("droid").height == 1


def test_the_transcript_names_the_model_where_the_settings_do_not(machine):
    usage = {"inputTokens": 100.0, "outputTokens": 30, "thinkingTokens": None}
    machine.write(f"{FOLDER}/s1.settings.json", {"tokenUsage": usage, "providerLockTimestamp": 1773482400000})
    machine.append(
        f"{FOLDER}/s1.jsonl",
        {"timestamp": 1773568800000, "message": {"modelId": "gpt-5"}},
        {"timestamp": 1773568801000, "message": {"role": "user"}},
    )
    assert by_day(machine.events("droid"), "model", "input_tokens") == [("2026-03-15", "gpt-5", 100)]
