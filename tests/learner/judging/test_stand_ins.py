import asyncio

import pytest
from pydantic import BaseModel

from oncue.agent.lines import ending, opening
from oncue.learner.judging.judge import Judge
from oncue.learner.judging.stand_ins import StandIns


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("Mail Ada.S+x@Example.co.uk, or ada.s+x@example.co.uk.", "Mail <email 1>, or <email 1>."),
        ("(977) 625-2661 is 977.625.2661 or +1 9776252661", "<phone 1> is <phone 1> or <phone 1>"),
        ("ring +44 20 7946 0958 or 020 7946 0958", "ring <phone 1> or <phone 1>"),
        ("mobile 06 12 34 56 78", "mobile <phone 1>"),
        ("07911\xa0123456, 06\u202f12\u202f34\u202f56\u202f78", "<phone 1>, <phone 2>"),
        ("020\u20137946\u20130958 or 020\u20117946\u20110958", "<phone 1> or <phone 1>"),
        ("?card=4111%201111%201111%201111&tel=%2B447911123456", "?card=<card 2>&tel=<phone 1>"),
        ("?card=4111+1111+1111+1111", "?card=<card 1>"),
        ("?text=card%204111111111111111 ?text=call%20977-625-2661", "?text=card <card 1> ?text=call <phone 2>"),
        ("tel=020+7946+0958&to=+447911123456", "tel=<phone 2>&to=<phone 1>"),
        ("$500\u20131000 for 03/01\u201303/05/2027, 101\t2500\t3, Invoice%202027%2003.pdf, 1+1", None),
        ("030 - 12345678, 030 / 123 456 78, 030 \u2013 12345678", "<phone 1>, <phone 1>, <phone 1>"),
        ("0049 151 23456789 or 0151 23456789", "<phone 1> or <phone 1>"),
        ("07700 900123/07700 900456/07700 900789", "<phone 1>/<phone 2>/<phone 3>"),
        ("07700\u2013900 123, 07700\u2014900123, 07700\u3000900123, 07700\t900123", ", ".join(["<phone 1>"] * 4)),
        ("jo85+1@example.com, ?to=ann90+1@example.com&n=1%202", "<email 1>, ?to=<email 2>&n=1 2"),
        ("2027-01-05T10:00:00.123456+00:00 ?since=2027-01-05T10:00:00.723456+01:00", None),
        ("from 03/01 - 03/05/2027, or 01.03.27\u201305.03.27", None),
        ("card 4111+1111+1111+1111, tel:+1+415+555+2671", "card <card 1>, tel:<phone 2>"),
        ("05/03/27 - 07700 900123, 020 7946 0958 - 24 hours", "05/03/27 - <phone 1>, <phone 2> - 24 hours"),
        ("03/05/27 - 120.50, 0012345 - 03/05/2027, 08.00 / 09.00 / 10.00", None),
        ("call 555-0134", "call <phone 1>"),
        ("card 4111 1111 1111 1111 12/29, again 4111111111111111", "card <card 1> 12/29, again <card 1>"),
        ("4111  1111\xa01111 \u2013 1111", "<card 1>"),
        ("ring 415 555 2671 12 Oak Street", "ring <phone 1> 12 Oak Street"),
        ("+44 7911 123456 2pm, or +44 (0)7911 123456", "<phone 1> 2pm, or <phone 1>"),
        ("415 555 2671 415 555 2672", "<phone 1> <phone 2>"),
        ("Not 415-555-2671. Use 515-555-2671.", "Not <phone 1>. Use <phone 2>."),
        ("mobile-07911123456, 電話は09012345678です", "mobile-<phone 1>, 電話は<phone 2>です"),
        (r'{"a": "Phone:\n07911 123456", "b": "\u002B442079460958"}', r'{"a": "Phone:\n<phone 2>", "b": "<phone 1>"}'),
        (r"ann@m\u00fcller.de\nada\u0040example.com", r"<email 1>\n<email 2>"),
        ("'ada@example.com' in /?to=ada%40example.com", "'<email 1>' in /?to=<email 1>"),
        ("3782 8224 6310 005 12/29", "<card 1> 12/29"),
        ("4111,1111,1111,1111 or 5555/5555/5555/4444", "<card 1> or <card 2>"),
        ("sizes 1200, 1300, 1400, 1501 from 2027-03-04 2027-03-05", None),
        ("order 1234, 4111 1111 1111 1111 12/29", "order 1234, <card 1> 12/29"),
        ("1234,4111,1111,1111,1111", "1234,<card 1>"),
        ("2027-03-04,07911 123456", "2027-03-04,<phone 1>"),
        ("4 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1", "<card 1>"),
        ("amex 3782 822463 10005", "amex <card 1>"),
        (
            "order 70413 for $1,200.50 on 2027-03-04 or 04.03.2027",
            "order 70413 for $1,200.50 on 2027-03-04 or 04.03.2027",
        ),
    ],
)
def test_each_value_has_one_stand_in(text, hidden):
    assert StandIns().hide(text) == (hidden or text)


def test_the_judge_sees_stand_ins_and_its_answer_has_the_real_values(judge):
    class Answer(BaseModel):
        email: str

    judge.script = lambda lines: {"email": lines[1]["arguments"]["to"]}
    lines = [{"text": "I'm\nada@example.com"}, {"arguments": {"to": "ada@example.com", "card": 4111111111111111}}]
    assert asyncio.run(Judge(judge.settings, "").ask("", lines, Answer)).email == "ada@example.com"
    assert judge.questions == [[{"text": "I'm\n<email 1>"}, {"arguments": {"to": "<email 1>", "card": "<card 2>"}}]]


@pytest.mark.parametrize("value", ["ada.stone@example.com", "4111 1111 1111 1111", "+44 (0)20 7946 0958"])
def test_a_long_text_is_not_cut_within_a_value(value):
    for limit in range(5, 5 + len(value)):
        assert opening(f"Use: {value}", limit) == "Use:" and ending(f"{value} !ok!", limit) == "!ok!"
