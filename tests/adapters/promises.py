"""What must hold for every adapter, whatever its format."""

import shutil

from tests.support import CANARY, Machine

_OWN = ("machine", "person")


def keeps_promises(machine, agent, *, folder=None):
    """Call it once the logs are written, with `CANARY` wherever they hold text. `folder` is their working folder."""
    events = machine.events(agent)
    assert events.height > 0
    assert events["event_id"].is_unique().all()
    assert CANARY not in machine.stored_text()

    # The same logs on a second machine count once.
    other = Machine(machine.home.parent, "laptop-b", machine.warehouse, machine.platform)
    shutil.copytree(machine.home, other.home, dirs_exist_ok=True, symlinks=True)
    other.env = machine.env | {"SPENDLAKE_MACHINE": "laptop-b"} | {
        name: value.replace(str(machine.home), str(other.home))
        for name, value in machine.env.items()
        if str(machine.home) in value
    }  # fmt: skip
    assert other.events(agent).drop(_OWN).equals(events.drop(_OWN))

    # Hidden paths change no figure.
    other.warehouse = machine.home.parent / "private-warehouse"
    other.env |= {"SPENDLAKE_WAREHOUSE": str(other.warehouse), "SPENDLAKE_HIDE_PATHS": "true"}
    hidden = other.events(agent)
    assert hidden["git_branch"].is_null().all()
    assert hidden["project_path"].is_null().all()
    assert set(hidden["project"]) <= set(events["project"]) | {None}
    assert str(other.home) not in other.stored_text()
    assert folder is None or folder not in other.stored_text()
