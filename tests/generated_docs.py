"""Writes the pages that are made from the code: `python -m tests.generated_docs`."""

from pathlib import Path

import adapters
from adapters.kit import Host
from pipeline.settings.loading import logs_variable

DOCS = Path(__file__).parents[1] / "docs"

_AGENTS = """\
# Agents

<!-- Made from the adapters by `python -m tests.generated_docs`. -->

`spendlake agents` lists these, and which were found. `spendlake agents ID` shows where one is looked for on this
machine. To look elsewhere, set `SPENDLAKE_<ID>_DIR`, such as `{variable}`, or `dirs` in the
[settings](settings.md#agents). Each agent's page has its paths on every system, and its quirks.

| Evidence | Means | Agents |
| --- | --- | ---: |
| `billed` | The real agent's logs were matched against the bill of a recording provider | {billed} |
| `source` | Written from the agent's own code, and never matched against a bill | {source} |
| `readers` | Known only from other programs that read its logs | {readers} |

| Agent | Id | Evidence | Measures | Misses | First place on Linux |
| --- | --- | --- | --- | --- | --- |
{rows}

## Off until asked for

Set `enabled = true` under `[agents.ID]`, or name the agent's folder.

{opt_in}

To read another agent, [add an adapter](adding-an-agent.md) or [import its events](importing.md).
"""


def agents_page():
    every = [adapters.get(name) for name in adapters.names()]
    host = Host(Path("~"), {}, "linux")

    def row(adapter):
        place = next((f"`{root.as_posix()}`" for root in adapter.roots(host)), "none")
        title = f"[{adapter.title}](agents/{adapter.name}.md)"
        return f"| {title} | `{adapter.name}` | {adapter.evidence} | {adapter.measures} | {adapter.misses} | {place} |"

    return _AGENTS.format(
        variable=logs_variable("mistral-vibe"),
        rows="\n".join(map(row, every)),
        opt_in="\n".join(f"- `{adapter.name}`: {adapter.opt_in.rstrip('.')}." for adapter in every if adapter.opt_in),
        **{kind: sum(adapter.evidence == kind for adapter in every) for kind in ("billed", "source", "readers")},
    )


PAGES = {"agents.md": agents_page}

if __name__ == "__main__":
    for name, make in PAGES.items():
        (DOCS / name).write_text(make(), "utf-8")
