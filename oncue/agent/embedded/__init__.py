"""The engine that runs the model in this process. Nothing else in `agent` imports torch."""
