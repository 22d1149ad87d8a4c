"""The prompt format, the policy and the engine that runs it."""
