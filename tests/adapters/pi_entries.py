"""Entries of the transcripts that pi and OpenClaw write."""

from tests.support import CANARY


def header(id="s1", day=15, **fields):
    return {"type": "session", "id": id, "timestamp": f"2026-03-{day}T09:00:00.000Z", "cwd": "/work/shop", **fields}


def usage(input=100, output=20, cost=0.01, **counts):
    return {"input": input, "output": output, "cacheRead": 0, "cacheWrite": 0, "cost": {"total": cost}} | counts


def reply(id, day=15, *, model="claude-sonnet-4-5", provider="anthropic", **counts):
    content = [{"type": "text", "text": CANARY}, {"type": "toolCall", "name": "bash", "arguments": {"command": CANARY}}]
    message = {"role": "assistant", "content": content, "provider": provider, "model": model, "responseId": id}
    return entry("message", day, message=message | {"usage": usage(**counts), "errorMessage": CANARY})


def entry(type, day=15, **fields):
    return {"type": type, "timestamp": f"2026-03-{day}T10:00:00.000Z", **fields}


PROMPT = entry("message", message={"role": "user", "content": CANARY})
