"""A stand-in operator who knows the log.

It leaves a card standing if the logged call follows in time, and then approves or edits it. It rejects any other card,
and makes the remaining calls by hand.
"""

from contextlib import suppress
from random import Random

from oncue.core.errors import Conflict, InvalidInput
from oncue.core.facts import HORIZON, call_key
from oncue.learner.scoring.replay import turns


def operate(client, transcript, disliked=None, wrong=0.0):
    """Works one conversation. It never wants the tool `disliked`, and gets a share of its verdicts `wrong`."""
    id, rng, cards, seen = transcript.name(), Random(transcript.name()), {}, {}
    steps = [
        (turn, calls) for turn, calls in turns(transcript.events()) if disliked not in [call.tool for call in calls]
    ]
    for number, (turn, calls) in enumerate(steps):
        messages = [message.model_dump(exclude_unset=True) for message in turn.messages]
        if len(calls) == 1 and (card := cards.get(calls[0].tool)):
            with suppress(Conflict, InvalidInput):  # then it is made by hand
                same = call_key(*calls[0]) == call_key(card.tool, card.arguments)
                client.approve(id, card, None if same else calls[0].arguments)
                messages = [result | {"tool_call_id": card.id} for result in messages[1:]]
        state, cards = client.post(id, messages, at=turn.at), {}
        if state.no_decision:
            raise RuntimeError(state.no_decision)
        for card in (action for action in state.actions if action.status == "ready"):
            ahead = steps[number + 1 :]
            due = next((n for n, (_, later) in enumerate(ahead) if card.tool in [call.tool for call in later]), None)
            timely = due is not None and sum(not later for _, later in ahead[:due]) <= HORIZON
            mistaken = card.id not in seen and rng.random() < wrong
            seen[card.id] = True
            if timely and not mistaken:
                cards[card.tool] = client.seen(id, card) and card
            elif not timely and mistaken:
                client.approve(id, card)
                client.post(id, [{"role": "tool", "tool_call_id": card.id, "content": "ok"}], at=turn.at)
            else:
                client.reject(id, card, cause="wrong_tool" if due is None or mistaken else "too_early")
