import pytest

from oncue.agent.consent import is_consent


@pytest.mark.parametrize("text", ["yes", "Yes, please!", "OK go ahead. Thanks", "That\u2019s right"])
def test_a_plain_yes_is_consent(text):
    assert is_consent(text)


@pytest.mark.parametrize(
    "text",
    [
        "no thanks",
        "yes, but 40",
        "yes?",
        "ok 40",
        "thanks",
        "please",
        "",
        "Please correct.",
        "please confirm",
        "not sure",
        "yes no",
        "yes 👎",
        "don't do it",
    ],
)
def test_anything_else_is_not(text):
    assert not is_consent(text)
