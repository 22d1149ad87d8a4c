"""Whether a message is a plain yes. It is a closed list, never a model: anything else approves nothing."""

import re

_YES = (
    "yes|yeah|yep|yup|y|sure|ok|okay|confirm|confirmed|i confirm|correct|that's correct|that is correct|that's right"
    "|go ahead|do it|please do|proceed|sounds good|absolutely|of course"
)
_COURTESY = "please|thanks|thank you"
_CONSENT = re.compile(f"(?:please )?(?:{_YES})(?: (?:{_YES}|{_COURTESY})){{0,4}}")


def is_consent(text: str) -> bool:
    words = re.sub(r"[\s,.!]+", " ", text.lower().replace("\u2019", "'")).strip()
    return bool(_CONSENT.fullmatch(words))
