"""Whether a message is a plain yes or no. Each is a closed list, never a model: anything else approves nothing."""

import re

_YES = (
    "yeah|yep|yup|y|sure|ok|okay|confirm|confirmed|i confirm|correct|that's correct|that is correct|that's right"
    "|(?:please )?(?:yes|go ahead|do it|proceed)|please do|sounds good|absolutely|of course"
)
_NO = (
    "(?:no|nope|nah)(?: (?:sorry|wait|way|stop|cancel(?: it| that)?))?|n|not now|not yet|never ?mind"
    "|(?:please )?(?:don't|dont|do not)(?: go ahead| do it| do that)?"
)
_COURTESY = "please|thanks|thank you"
_CONSENT, _REFUSAL = (re.compile(f"(?:{one})(?: (?:{one}|{_COURTESY})){{0,4}}") for one in (_YES, _NO))


def is_consent(text: str) -> bool:
    return bool(_CONSENT.fullmatch(_words(text)))


def is_refusal(text: str) -> bool:
    return bool(_REFUSAL.fullmatch(_words(text)))


def _words(text: str) -> str:
    return re.sub(r"[\s,.!]+", " ", text.lower().replace("\u2019", "'")).strip()
