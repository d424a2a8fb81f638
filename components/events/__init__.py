"""From parsed rows to the event table, its split in time and its catalogue."""
