"""The engine on vLLM, through its public HTTP API. Nothing here imports torch."""
