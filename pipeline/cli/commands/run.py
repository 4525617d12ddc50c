import click

from pipeline.cli.session import agent_option, open_lake


@click.command("run", short_help="Read new logs, update the tables, export, and show an overview.")
@agent_option
def command(agents: tuple[str, ...]) -> None:
    """Read new logs and update the tables."""
    from pipeline import build

    lake = open_lake()
    build.refresh(lake, build.known_agents(lake, agents))
