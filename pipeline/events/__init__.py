"""From `raw/` to `events`: normalize each touched family of groups, and choose one row for each `event_id`."""
