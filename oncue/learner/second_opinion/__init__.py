"""Training the small networks that `agent/phrases.py` serves."""
