"""The database, the event log, keys and the adapter registry."""
