"""Invented values for the shop's example conversations, in the shapes that people type."""

import re
from collections.abc import Mapping
from datetime import date, timedelta
from random import Random
from typing import Any, NamedTuple

from oncue.agent import dates

_PHONES = [
    *("###-###-####", "(###) ###-####", "0#### ######", "+## ### #######", "##########", "###-####"),
    *("+## #### ######", "+1 ### ### ####", "### ### ####", "###.###.####", "0##########", "+1-###-###-####"),
]
_MONEY = ["${}", "${}", "${}", "{} dollars", "{} bucks", "{}", "{}", "£{}", "{} quid", "{}$", "{} usd"]


class Values(NamedTuple):
    said: dict[str, str]
    meant: dict[str, Any]  # as the tool needs them


def invent(phrases: Mapping[str, Any], today: date, rng: Random) -> Values:
    name, other = rng.sample(phrases["names"], 2)
    day = _day(today, rng)
    amount = rng.choice([rng.randint(3, 150), rng.randint(3, 40), rng.randint(3, 90) + rng.choice([0.25, 0.5, 0.99])])
    local = f"{rng.choice([name, name, name[0]])}{rng.choice(['', '', '.', '.', '_', '-', '+'])}{other}"
    local = rng.choice([local, local, name]) + rng.choice(["", "", str(rng.randint(1, 99))])
    meant = {
        "order_id": _order(rng),
        "email": f"{local}@example.{rng.choice(['com', 'org', 'net'])}",
        "product": rng.choice(phrases["products"]),
        "address": _address(phrases, rng),
        "phone": re.sub("#", lambda _: str(rng.randrange(10)), rng.choice(_PHONES)),
        "day": str(dates.resolve(day, today, past=False)),
        "amount": amount,
    }
    money = rng.choice(_MONEY)
    spoken = {
        "day": day,
        "amount": money.format(f"{amount:.2f}" if amount % 1 else amount),
        "price": money.format(rng.randint(20, 200)),
        "other": rng.choice([_order(rng), str(int(meant["order_id"]) + rng.choice([-1, 1]))]),
        "thing": rng.choice(phrases["products"]),
    }
    return Values({key: str(value) for key, value in meant.items()} | spoken, meant)


def _order(rng: Random) -> str:
    return str(rng.randint(1000, rng.choice([9999, 9999, 99999, 999999])))


def _day(today: date, rng: Random) -> str:
    day = today + timedelta(rng.randint(4, 25))
    nth = dates.ordinal(day.day)
    near = ["tomorrow", "day after tomorrow", "tmrw", f"{day:%a}", f"in {rng.randint(2, 9)} days", nth]
    weekdays = [f"{day:%A}", f"{day:%A}", f"next {day:%A}", f"this {day:%A}", f"{day:%A} next week"]
    named = [f"{day:%B} {day.day}", f"{day:%B} {nth}", f"{day.day} {day:%b}", f"{nth} of {day:%B}", f"{nth} {day:%B}"]
    phrase = rng.choice([*near, *weekdays, *weekdays[1:3], *named, "tomorrow", str(day)])
    return phrase.lower() if rng.random() < 0.4 else phrase


def _address(phrases: Mapping[str, Any], rng: Random) -> str:
    number = f"{rng.randint(1, rng.choice([30, 99, 999, 9999]))}{rng.choice(['a', *[''] * 12])}"
    name = f"{rng.choice(['N ', 'E ', 'West ', 'Old ', *[''] * 16])}{rng.choice(phrases['names']).title()}"
    street = f"{number} {name} {rng.choice(phrases['streets'])}"
    kind = rng.choice(["Flat", "Flat", "Apt", "Apt", "Unit", "Suite"])
    unit = f"{kind} {rng.randint(1, 30)}{rng.choice(['', 'B', 'a'])}"
    parts = rng.choice([[street], [street], [street], [unit, street], [street, unit]])
    address = rng.choice([", ", ", ", " "]).join(parts + [rng.choice(phrases["towns"])] * (rng.random() < 0.8))
    return address.lower() if rng.random() < 0.35 else address
