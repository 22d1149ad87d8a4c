"""What served conversations teach, and how much each counts."""
