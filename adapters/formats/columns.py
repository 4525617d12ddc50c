"""Types for the numbers in an agent's database. A row that holds anything else is skipped and counted."""

from typing import Annotated

from msgspec import Meta

from warehouse.schema import MAX_AMOUNT, MAX_COUNT

Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Dollars = Annotated[float, Meta(ge=0, le=MAX_AMOUNT)]
