"""Which conversations train, which calibrate, and which judge at the gate."""

import hashlib
from typing import Literal

Split = Literal["train", "calibration", "gate"]


def split_of(conversation: str, customer: str | None) -> Split:
    """Changing this would let a later adapter be judged on what an earlier one was trained on."""
    percentile = int.from_bytes(hashlib.sha256((customer or conversation).encode()).digest()[:8]) % 100
    return "train" if percentile < 88 else "calibration" if percentile < 94 else "gate"
