"""A site's record, in SQLite: its counts for good, and its single events up to a size."""
