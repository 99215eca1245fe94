"""What was on the air, from logs of events."""
