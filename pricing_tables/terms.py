"""All that the user says about prices. Light to import."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

CostMode = Literal["auto", "calculate", "display"]

USD_PER_CREDIT = {
    "codebuff": 0.01,  # The list price.
    "copilot": 0.01,  # A GitHub AI Credit.
    "kiro": 0.04,  # The overage price.
}


def check_discount(percent: float) -> float:
    if not 0 <= percent <= 100:
        raise ValueError("discount_percent must be from 0 to 100")
    if 0 < percent < 1:
        raise ValueError("discount_percent is in percent: write 20 for a fifth off, not 0.2")
    return percent


class Override(Struct, frozen=True, omit_defaults=True):
    """The user's own price for a model."""

    model: str
    source: str
    start: datetime | None = None
    per_million_usd: dict[str, float] = {}
    """By the fields of `TokenPrices`."""
    web_search_usd: float | None = None
    discount_percent: float | None = None


class Subscription(Struct, frozen=True):
    agent: str
    person: str | None = None
    start: datetime | None = None
    end: datetime | None = None
    """The first moment that it no longer covers."""


class Terms(Struct, frozen=True):
    cost_mode: CostMode = "auto"
    discount_percent: float = 0
    overrides: tuple[Override, ...] = ()
    aliases: dict[str, str] = {}
    local_models: dict[str, str] = {}
    """Each with the baseline of its savings, or with an empty name."""
    billing_types: dict[str, str] = {}
    usd_per_credit: dict[str, float] = {}
    subscriptions: tuple[Subscription, ...] = ()
