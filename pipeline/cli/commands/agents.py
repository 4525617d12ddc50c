import click

from pipeline.cli import output
from pipeline.cli.session import open_lake
from pipeline.text import printable

_EVIDENCE = (
    "Evidence: billed was matched against a recorded bill, source was written from the agent's code, and readers is "
    "known only from other programs. `spendlake agents ID` gives an agent's paths and limits."
)


@click.command("agents", short_help="List the agents that spendlake reads, and which were found.")
@output.format_option("table", "json")
@click.argument("ids", nargs=-1, metavar="[ID]...")
def command(ids: tuple[str, ...], output_format: str) -> None:
    """List the agents that spendlake reads, or describe the named ones in full."""
    from pipeline.build import known_agents
    from pipeline.status import describe_agents

    lake = open_lake()
    chosen = known_agents(lake, ids)
    agents = [agent for agent in describe_agents(lake) if not chosen or agent.id in chosen]
    if output_format == "json":
        return output.print_json(agents)
    if not chosen:
        rows = [
            (a.id, ("yes" if a.enabled else "off") if a.found else "", a.evidence, f"{a.measures}. Misses: {a.misses}.")
            for a in agents
        ]
        output.print_table(["id", "found", "evidence", "measures"], rows)
        output.say()
        return output.say(_EVIDENCE)
    for agent in agents:
        output.say(
            f"{agent.title} ({agent.id}): {'found' if agent.found else 'not found'}. Evidence: {agent.evidence}."
        )
        output.say(f"Measures: {agent.measures}.")
        output.say(f"Misses: {agent.misses}.")
        if not agent.enabled:
            reason = f"{agent.opt_in.rstrip('.')}. " if agent.opt_in else ""
            output.say(f"Off: {reason}To read it, set `enabled = true` under [agents.{agent.id}].")
        output.say(f"Looks in these places, or in {agent.variable}:")
        click.echo("".join(f"  {printable(path)}\n" for path in agent.paths))
