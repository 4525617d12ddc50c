"""Task folders as Cline's extension and its forks write them."""

import json

from tests.support import CANARY

NOON = 1_788_264_000_000  # 2026-09-01T12:00:00Z


def entry(ts, prompt, output, reads=0, writes=0, cost=0, say="api_req_started", details=None, **more):
    counts = {"tokensIn": prompt, "tokensOut": output, "cacheReads": reads, "cacheWrites": writes, "cost": cost}
    text = json.dumps({"request": CANARY, **counts, **(details or {})})
    return {"ts": ts, "type": "say", "say": say, "text": text, **more}


def said(ts):
    return {"ts": ts, "type": "say", "say": "text", "text": CANARY}


def prompt(ts, model):
    details = f"<environment_details>\n<model>{model}</model>\n\n# Current Workspace Directory (/work/app) Files\n"
    blocks = [{"type": "text", "text": f"{CANARY} <model>typed</model>"}, {"type": "text", "text": details + CANARY}]
    return {"role": "user", "ts": ts, "content": blocks}
