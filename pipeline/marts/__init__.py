"""Summaries of `priced_events`, with days cut in the user's time zone."""
