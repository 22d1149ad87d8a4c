"""GRPO at logged turns: sampling groups of decisions, and rewarding them."""
