import asyncio

import pytest
from pydantic import BaseModel

from oncue.learner.judge import Judge
from oncue.learner.stand_ins import StandIns


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("Mail Ada.S+x@Example.co.uk, or ada.s+x@example.co.uk.", "Mail <email 1>, or <email 1>."),
        ("(977) 625-2661 is 977.625.2661 or +1 9776252661", "<phone 1> is <phone 1> or <phone 1>"),
        ("ring +44 20 7946 0958 or 020 7946 0958", "ring <phone 1> or <phone 1>"),
        ("mobile 06 12 34 56 78", "mobile <phone 1>"),
        ("call 555-0134", "call <phone 1>"),
        ("card 4111 1111 1111 1111 12/29, again 4111111111111111", "card <card 1> 12/29, again <card 1>"),
        ("4111  1111\xa01111 \u2013 1111", "<card 1>"),
        ("amex 3782 822463 10005", "amex <card 1>"),
        (
            "order 70413 for $1,200.50 on 2027-03-04 or 04.03.2027",
            "order 70413 for $1,200.50 on 2027-03-04 or 04.03.2027",
        ),
    ],
)
def test_each_value_has_one_stand_in(text, hidden):
    assert StandIns().hide(text) == hidden


def test_the_judge_sees_stand_ins_and_its_answer_has_the_real_values(judge):
    class Answer(BaseModel):
        email: str

    judge.script = lambda lines: {"email": lines[1]["arguments"]["to"]}
    lines = [{"text": "I'm\nada@example.com"}, {"arguments": {"to": "ada@example.com", "card": 4111111111111111}}]
    assert asyncio.run(Judge(judge.settings, "").ask("", lines, Answer)).email == "ada@example.com"
    assert judge.questions == [[{"text": "I'm\n<email 1>"}, {"arguments": {"to": "<email 1>", "card": "<card 2>"}}]]
