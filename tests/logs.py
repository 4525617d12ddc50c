"""Small logs in the formats of Claude Code and Codex."""

from tests.support import CANARY

SONNET = "claude-sonnet-4-6"  # USD per million: 3 in, 15 out, 0.30 read, 3.75 and 6 written.
GPT = "gpt-5.2-codex"  # 1.75 in, 14 out, 0.175 read.


def claude_path(session="s1"):
    return f".claude/projects/-work-app/{session}.jsonl"


def claude_answer(
    number,
    time="2026-09-01T10:00:00Z",
    *,
    session="s1",
    model=SONNET,
    fresh=1000,
    output=100,
    read=0,
    write_5m=0,
    write_1h=0,
    cwd="/work/app",
    branch="main",
    tools=(),
    usage=None,
    **line,
):
    """By default it costs 1000 * 3 + 100 * 15 millionths, or $0.0045."""
    calls = [
        {"type": "tool_use", "id": f"toolu_{number}_{name}", "name": name, "input": {"command": CANARY}}
        for name in tools
    ]
    return {
        "type": "assistant",
        "timestamp": time if isinstance(time, str) else time.isoformat(),
        "sessionId": session,
        "cwd": cwd,
        "gitBranch": branch,
        "requestId": f"req_{number:024}",
        "message": {
            "id": f"msg_{number:024}",
            "model": model,
            "content": [{"type": "text", "text": CANARY}, *calls],
            "usage": {
                "input_tokens": fresh,
                "output_tokens": output,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": write_5m + write_1h,
                "cache_creation": {"ephemeral_5m_input_tokens": write_5m, "ephemeral_1h_input_tokens": write_1h},
                **(usage or {}),
            },
        },
        **line,
    }


def claude_prompt(time="2026-09-01T09:59:00Z", *, session="s1", **line):
    return {"type": "user", "timestamp": time, "sessionId": session, "message": {"content": CANARY}, **line}


def codex_path(session="c1"):
    return f".codex/sessions/2026/09/01/rollout-2026-09-01T10-00-00-{session}.jsonl"


def codex_line(kind, time="2026-09-01T10:00:00Z", **payload):
    return {"timestamp": time, "type": kind, "payload": payload}


def codex_start(session="c1", *, model=GPT, turn="t1", **meta):
    return [
        codex_line("session_meta", id=session, cwd="/work/app", base_instructions={"text": CANARY}, **meta),
        codex_line("turn_context", turn_id=turn, model=model, cwd="/work/app", user_instructions=CANARY),
    ]


def codex_usage(prompt, cached, output, reasoning=0):
    return {
        "input_tokens": prompt,
        "cached_input_tokens": cached,
        "output_tokens": output,
        "reasoning_output_tokens": reasoning,
        "total_tokens": prompt + output,
    }


def codex_count(last, total=None, time="2026-09-01T10:00:00Z", **payload):
    info = {"last_token_usage": last, "total_token_usage": total or last}
    return codex_line("event_msg", time, type="token_count", info=info, **payload)
