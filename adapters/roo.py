"""Roo Code: Cline's task folders, with the cache inside the input count."""

from adapters.formats import cline_tasks as tasks
from adapters.kit import Adapter

ADAPTER = Adapter(
    name="roo",
    title="Roo Code",
    evidence="source",
    measures="Tokens and cost for each request, with cache and subtasks",
    misses="Reasoning apart from output, and the tokens of condensing, which has only a cost",
    roots=lambda host: host.vscode("globalStorage/rooveterinaryinc.roo-cline"),
    sources=(tasks.SOURCE,),
    records=tasks.TaskEntry,
    normalize=lambda group: tasks.normalize(group, tasks.roo_counts_cache_as_input),
)
