"""How long steps tell of their progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Tells nobody. The command line replaces it with one that draws."""

    @contextmanager
    def task(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        """Gives a function to call with each amount of `total` that is done."""
        yield lambda _: None
