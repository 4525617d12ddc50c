"""Counts that logs give only roughly: as a text's length, or with a part that may be included."""

_CHARACTERS_PER_TOKEN = 4


def estimate_tokens(characters: int) -> int:
    return -(-characters // _CHARACTERS_PER_TOKEN)


def without(count: int, part: int) -> int:
    """A count that is smaller than its part was logged without it."""
    return count - part if count >= part else count
