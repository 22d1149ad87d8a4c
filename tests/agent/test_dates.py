from datetime import date

import pytest

from oncue.agent.dates import mentions, resolve
from oncue.agent.evidence import Evidence
from oncue.core.facts import Speech

WEDNESDAY = date(2027, 3, 3)


@pytest.mark.parametrize(
    ("phrase", "ahead", "back"),
    [
        ("tomorrow", "2027-03-04", None),
        ("Day after tomorrow", "2027-03-05", None),
        ("Friday", "2027-03-05", "2027-02-26"),
        ("next Friday", "2027-03-12", None),
        ("Monday next week", "2027-03-08", None),
        ("last Wednesday", "2027-02-24", None),
        ("March 8th", "2027-03-08", None),
        ("8th of December", "2027-12-08", "2026-12-08"),
        ("Dec. 8, 2025", "2025-12-08", None),
        ("2nd", "2027-04-02", "2027-03-02"),
        ("2nd of this month", "2027-03-02", None),
        ("in 2 weeks", "2027-03-17", None),
        ("3 days ago", "2027-02-28", None),
    ],
)
def test_a_phrase_counts_from_today(phrase, ahead, back):
    assert str(resolve(phrase, WEDNESDAY, past=False)) == ahead
    assert str(resolve(phrase, WEDNESDAY, past=True)) == (back or ahead)


@pytest.mark.parametrize("phrase", ["February 30", "2027-13-01", "99th", "soon"])
def test_an_impossible_day_is_none(phrase):
    assert resolve(phrase, WEDNESDAY, past=False) is None


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("May 15th to 17th", "05-15 05-17"),
        ("May 30th until the 2nd", "05-30 06-02"),
        ("the 15th or 17th of May", "05-15 05-17"),
        ("28th-2nd of May", "04-28 05-02"),
        ("next week on Saturday", "03-13"),
        ("next month on the 20th", "04-20"),
        ("move it from March 15th to the 10th", "03-15 03-10"),
        ("move it from the 10th to May 15th", "03-10 05-15"),
        ("move it from May 15th to the 10th", "05-15 05-10"),
        ("May 17th or 15th", "05-17 05-15"),
        ("May 30th to the 2nd", "05-30 06-02"),
        ("May 1st to the 20th", "05-01 05-20"),
        ("from the 28th to 2nd of May", "04-28 05-02"),
        ("Can you move it to next week, Friday?", "03-12"),
        ("from March 15th to the 1st", "03-15 04-01"),
        ("I need 5/6 off, and 3/4 inches", "05-06 06-05"),
        ("Next week, Friday works", "03-12"),
        ("I can't this week but next week, Friday works", "03-12"),
        ("Next month, the 5th works for me", "04-05"),
        ("I want to move out next month, on the 20th", "04-20"),
        ("Why not next week, Friday?", "03-12"),
        ("I didn't get the parcel last week, on Tuesday", "02-23"),
        ("from March 10th to the 2nd", "03-10 04-02"),
        ("I'm really busy this week, Monday please", "03-08"),
        ("Next month, the 20th", "04-20"),
        ("March 30th or the 2nd", "03-30 04-02"),
        ("Rebook for next month, the 15th", "04-15"),
        ("option 2:tomorrow, or twenty-one days ago", "03-04"),
        ("at 10:30 March 5", "03-05"),
        ("4/15, or 04/16/27, or 17-Apr-2027", "04-15 04-16 04-17"),
        ("you are open 24/7, and the 3/4 inch pipe was 1/2 off", ""),
        ("03/04/2027", "03-04 04-03"),
        ("in two days, not a week ago, for three days", "03-05 02-24"),
    ],
)
def test_a_day_is_read_with_the_words_around_it(text, days):
    assert [str(day) for _, day in mentions(text, WEDNESDAY, past=False)] == [f"2027-{day}" for day in days.split()]


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("I'm away next week, Friday please", "03-05 03-12"),
        ("Not next week, Friday please", "03-05 03-12"),
        ("I need a day off next week, Friday please", "03-05 03-12"),
        ("I'm away next week, on Friday I'm free", "03-05 03-12"),
        ("I ordered it last week, Friday", "02-26 03-05"),
    ],
)
def test_a_day_that_may_be_in_either_week_is_not_guessed(text, days):
    evidence = Evidence()
    evidence.add(Speech(role="user", text=text, day=WEDNESDAY))
    assert evidence.resolve_day("Friday", past=False) is None
    assert " ".join(f"{day:%m-%d}" for _, day in evidence.passages[0].dates(past=False)[1:]) == days


def test_a_date_that_looks_back_takes_last_week_as_its_own():
    assert list(mentions("It came last week, Tuesday", WEDNESDAY, past=True)) == [("Tuesday", date(2027, 2, 23))]


def test_a_stay_that_began_in_the_past_may_end_tomorrow():
    days = [str(day) for _, day in mentions("Feb 25th to the 4th", WEDNESDAY, past=True)]
    assert days == ["2027-02-25", "2027-03-04"]


def test_two_digits_of_a_year_look_back_for_a_date_of_birth():
    assert [day.year for _, day in mentions("5/26/55 and 5/26/27", WEDNESDAY, past=True)] == [1955, 2027]


def test_a_relative_phrase_needs_a_known_today():
    assert list(mentions("tomorrow or May 4, 2027", None, past=False)) == [("May 4, 2027", date(2027, 5, 4))]
