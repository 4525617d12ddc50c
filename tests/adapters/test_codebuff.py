from datetime import date

import pytest

from tests.adapters.promises import keeps_promises
from tests.support import CANARY, sums

CHAT = ".config/manicode/projects/app/chats/2026-08-31T23-00-00.000Z"
NOON = 1_788_264_000_000  # 2026-09-01T12:00:00Z


def answer(offset, credits, **more):
    blocks = [{"type": "agent", "blocks": [{"type": "tool", "toolName": "read_files", "output": CANARY}]}]
    about = {"id": f"ai-{NOON + offset}-f00d", "variant": "ai", "timestamp": "12:00 PM", "content": CANARY}
    return about | {"credits": credits, "blocks": blocks, **more}


def test_an_answer_has_credits_and_the_time_in_its_id(machine):
    machine.write(f"{CHAT}/chat-messages.json", [{"id": "user-1", "variant": "user", "content": CANARY}, answer(0, 42)])
    state = {"fileContext": {"projectRoot": "/work/app"}, "mainAgentState": {"creditsUsed": 42}}
    machine.write(f"{CHAT}/run-state.json", {"sessionState": state})
    events = machine.events("codebuff")
    assert sums(events) == {}
    facts = events.select("credits", "model", "day", "project_path", "tools").rows()
    assert facts == [(42, None, date(2026, 9, 1), "/work/app", ["read_files"])]
    keeps_promises(machine, "codebuff", folder="/work/app")


def test_a_chat_that_goes_on_in_a_new_folder_counts_once(machine):
    machine.write(f"{CHAT}/chat-messages.json", [answer(0, 10), answer(1, None)])
    machine.events("codebuff")
    machine.write(f"{CHAT}/chat-messages.json", [answer(0, 10), answer(1, 20)])
    later = CHAT.replace("08-31", "09-01").replace("manicode", "manicode-dev")
    machine.write(f"{later}/chat-messages.json", [answer(0, 10), answer(1, 20), answer(50_000_000, 40)])
    events = machine.events("codebuff")
    assert events.select("credits", "project").rows() == [(10, "app"), (20, "app"), (40, "app")]
    assert [name[:10] for name in events["session_id"]] == ["2026-08-31", "2026-08-31", "2026-09-01"]


def test_an_id_without_a_time_and_a_damaged_message(machine):
    machine.write(f"{CHAT}/chat-messages.json", [answer(0, CANARY), answer(0, 10, id="m1")])
    assert machine.events("codebuff").select("credits", "day").rows() == [(10, date(2026, 8, 31))]
    assert machine.skipped() == {"unexpected shape": 1}


@pytest.mark.parametrize(
    "metadata",
    [
        {"model": "m", "usage": {"inputTokens": 60, "outputTokens": 10, "cacheReadInputTokens": 40}},
        {"usage": {"model": "m", "input_tokens": 60, "output_tokens": 10, "cache_read_input_tokens": 40}},
        {
            "codebuff": {
                "model": "m",
                "usage": {
                    "prompt_tokens": 100,
                    "completion_tokens": 10,
                    "prompt_tokens_details": {"cached_tokens": 40},
                },
            }
        },
    ],
)
def test_tokens_count_where_a_version_saved_them(machine, metadata):
    machine.write(f"{CHAT}/chat-messages.json", [answer(0, None, metadata=metadata)])
    events = machine.events("codebuff")
    assert sums(events) == {"input": 60, "output": 10, "cache_read": 40}
    assert events.select("model", "credits").rows() == [("m", None)]


def test_a_run_state_repeats_the_requests_of_earlier_answers(machine):
    def with_history(offset, *prompts):
        options = ({"codebuff": {"model": "m", "usage": {"inputTokens": n, "outputTokens": 1}}} for n in prompts)
        history = [{"role": "assistant", "content": CANARY, "providerOptions": one} for one in options]
        state = {"sessionState": {"mainAgentState": {"messageHistory": history}}}
        return answer(offset, 5, metadata={"runState": state})

    answers = [with_history(0, 100), with_history(1, 100, 200, 300), with_history(2, 100, 200, 300)]
    machine.write(f"{CHAT}/chat-messages.json", answers)
    rows = machine.events("codebuff").select("input_tokens", "output_tokens", "credits").rows()
    assert rows == [(100, 1, 5), (500, 2, 5), (0, 0, 5)]
    keeps_promises(machine, "codebuff")


def test_damaged_metadata_does_not_cost_an_answer_its_credits(machine):
    machine.write(f"{CHAT}/chat-messages.json", [answer(0, 10, metadata={"usage": {"inputTokens": CANARY}})])
    assert machine.events("codebuff")["credits"].to_list() == [10]
    assert machine.skipped() == {"implausible count": 1}
