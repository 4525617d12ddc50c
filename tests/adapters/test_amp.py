import os
from datetime import date

from tests.adapters.promises import keeps_promises
from tests.support import CANARY, sums

NOON = 1_788_264_000_000  # 2026-09-01T12:00:00Z
MODEL = "claude-sonnet-4-5"


def answer(number, fresh, output, cached=0, written=0, **more):
    usage = {"inputTokens": fresh, "outputTokens": output, "model": MODEL, "timestamp": f"2026-09-02T12:00:0{number}Z"}
    usage |= {"cacheReadInputTokens": cached, "cacheCreationInputTokens": written, **more}
    content = [{"type": "text", "text": CANARY}, {"type": "tool_use", "name": "Bash", "input": {"cmd": CANARY}}]
    return {"role": "assistant", "messageId": number, "content": content, "usage": usage}


def charge(name, number, fresh, output, credits):
    about = {"id": name, "timestamp": "2026-09-02T12:00:09Z", "model": MODEL, "toMessageId": number}
    return about | {"tokens": {"input": fresh, "output": output}, "credits": credits}


def thread(machine, *messages, name="T-1", **more):
    about = {"id": name, "created": NOON, "title": CANARY, "env": {"initial": {"trees": [{"uri": "file:///work/app"}]}}}
    machine.write(f".local/share/amp/threads/{name}.json", about | {"messages": messages, **more})


def test_an_answer_and_its_charge_are_one_request(machine):
    charges = [charge("title", 1, 7, 3, 0.5), charge("e1", 1, 100, 50, 2.5)]
    thread(machine, {"role": "user", "content": CANARY}, answer(1, 100, 50, 600, 200), usageLedger={"events": charges})
    events = machine.events("amp")
    assert sums(events) == {"input": 107, "output": 53, "cache_read": 600, "cache_create_5m": 200}
    assert events.select("cache_read_tokens", "credits").rows() == [(600, 2.5), (0, 0.5)]
    assert events.select("model", "day", "project", "tools").row(0) == (MODEL, date(2026, 9, 2), "app", ["Bash"])
    keeps_promises(machine, "amp", folder="/work/app")


def test_an_old_answer_has_no_model_and_the_day_of_its_thread(machine):
    thread(machine, answer(1, 100, 10, model=None, timestamp=None))
    assert machine.events("amp").select("model", "day", "input_tokens").rows() == [(None, date(2026, 9, 1), 100)]


def test_streaming_an_edited_prompt_and_a_fork(machine):
    for output in (1, 10):
        thread(machine, answer(1, 100, output))
        assert sums(machine.events("amp")) == {"input": 100, "output": output}
    thread(machine, answer(1, 200, 20))
    thread(machine, answer(1, 200, 20), answer(3, 400, 40), name="T-2")
    assert sums(machine.events("amp")) == {"input": 700, "output": 70}


def test_damaged_records_cost_nothing_else(machine):
    thread(machine, answer(1, CANARY, 1), answer(3, 100, 10), usageLedger={"events": [{"timestamp": CANARY}]})
    assert sums(machine.events("amp")) == {"input": 100, "output": 10}
    assert machine.skipped() == {"implausible count": 1, "unexpected shape": 1}


def test_a_thread_with_no_time_at_all_keeps_the_day_it_was_first_seen(machine):
    for day, count in ((0, 1), (1, 2)):
        messages = [{"messageId": number, "usage": {"inputTokens": 10, "outputTokens": 1}} for number in range(count)]
        path = machine.write(".local/share/amp/threads/T-1.json", {"id": "T-1", "messages": messages})
        os.utime(path, (1_773_568_800 + day * 86_400,) * 2)
        events = machine.events("amp")
    assert events.select("day", "input_tokens").rows() == [(date(2026, 3, 15), 10), (date(2026, 3, 16), 10)]
