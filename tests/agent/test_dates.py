from datetime import date

import pytest

from oncue.agent.dates import mentions, resolve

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


def test_a_relative_phrase_needs_a_known_today():
    assert list(mentions("tomorrow or May 4, 2027", None, past=False)) == [("May 4, 2027", date(2027, 5, 4))]
