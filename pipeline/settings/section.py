"""The base of every table in `spendlake.toml`."""

import msgspec


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Checked by msgspec, since importing pydantic would add a third to the time of a report.

    A `ValueError` raised in `__post_init__` reaches the user with the setting's name.
    """
