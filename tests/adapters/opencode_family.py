"""Sessions and messages as OpenCode and Kilo's CLI write them."""

from tests.adapters.databases import put
from tests.support import CANARY

NOON = 1_788_264_000_000  # 2026-09-01T12:00:00Z


def tokens(fresh, output, reasoning=0, read=0, write=0, **more):
    counts = {"input": fresh, "output": output, "reasoning": reasoning, "cache": {"read": read, "write": write}}
    return counts | {"total": fresh + output + reasoning + read + write} | more


def answer(created, counts, cost=0, model="claude-sonnet-4-5"):
    names = {"modelID": model, "providerID": "anthropic", "agent": "explore", "path": {"cwd": "/work/app"}}
    return {"role": "assistant", "time": {"created": created}, "tokens": counts, "cost": cost, "error": CANARY, **names}


def session(machine, path, name, created, parent=None, **messages):
    row = {"id": name, "time_created": created, "parent_id": parent, "directory": "/work/app", "title": CANARY}
    put(machine, path, "session", row)
    put(machine, path, "message", *({"id": key, "session_id": name, "data": data} for key, data in messages.items()))


def parts(machine, path, message, *contents):
    rows = ({"id": f"{message}_{at}", "message_id": message, "data": data} for at, data in enumerate(contents))
    put(machine, path, "part", *rows)
