"""Rates that hold for some hours of the week."""

import re

_DAY = 24 * 60
MINUTES_IN_WEEK = 7 * _DAY
EVERY_DAY = "1234567"
_SPAN = re.compile(r"([01]\d|2[0-4]):([0-5]\d)-([01]\d|2[0-4]):([0-5]\d)")


def minute_spans(hours_utc: str, weekdays: str | None) -> list[range]:
    """Minutes since Monday midnight. Hours that end at or before their start run through midnight."""
    spans = []
    for hours in hours_utc.split(","):
        if not (span := _SPAN.fullmatch(hours)):
            raise ValueError("hours must look like 01:00-04:00")
        start, end = int(span[1]) * 60 + int(span[2]), int(span[3]) * 60 + int(span[4])
        for day in weekdays or EVERY_DAY:
            offset = (int(day) - 1) * _DAY
            parts = [(start, end)] if start < end else [(0, end), (start, _DAY)]
            spans += [range(offset + first, offset + last) for first, last in parts if first < last]
    return spans
