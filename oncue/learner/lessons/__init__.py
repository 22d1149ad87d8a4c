"""From conversations to training sequences, with the variations that logs lack."""
