"""Whether a message is a plain yes or no. Each is a closed list, never a model: anything else approves nothing."""

import re

_YES = (
    "yes|yeah|yep|yup|y|sure|ok|okay|confirm|confirmed|i confirm|correct|that's correct|that is correct|that's right"
    "|(?:please )?(?:go ahead|do it|proceed)|please do|sounds good|absolutely|of course"
)
_NO = "no|nope|nah|n|not now|not yet|don't|dont|do not|don't do it|don't do that|please don't|no way"
_COURTESY = "please|thanks|thank you"
_CONSENT, _REFUSAL = (re.compile(f"(?:{one})(?: (?:{one}|{_COURTESY})){{0,4}}") for one in (_YES, _NO))


def is_consent(text: str) -> bool:
    return bool(_CONSENT.fullmatch(_words(text)))


def is_refusal(text: str) -> bool:
    return bool(_REFUSAL.fullmatch(_words(text)))


def _words(text: str) -> str:
    return re.sub(r"[\s,.!]+", " ", text.lower().replace("\u2019", "'")).strip()
