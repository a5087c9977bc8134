"""What a log shows of an engine's speed."""
