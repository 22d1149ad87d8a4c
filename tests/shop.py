"""A small shop for tests: its tools, and model-written conversations made from templates."""

import json
from random import Random

from oncue.core.events import Posted
from oncue.core.graph import fold


def tool(name, properties, required, read_only=False):
    schema = {"type": "object", "properties": properties, "required": required}
    return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": read_only}}


ITEM = {
    "type": "object",
    "properties": {"sku": {"type": "string", "maxLength": 8}, "count": {"type": "integer", "minimum": 1, "maximum": 9}},
    "required": ["sku", "count"],
}
TOOLS = [
    tool("find_customer", {"name": {"type": "string"}}, ["name"], read_only=True),
    tool(
        "refund",
        {"order_id": {"type": "string"}, "amount": {"type": "number", "maximum": 500}, "note": {"type": "string"}},
        ["order_id", "amount"],
    ),
    tool(
        "book_delivery",
        {
            "day": {"type": "string", "format": "date"},
            "speed": {"type": "string", "enum": ["standard", "express"]},
            "items": {"type": "array", "items": ITEM, "minItems": 1, "maxItems": 3},
        },
        ["day", "speed", "items"],
    ),
    tool("call_manager", {}, []),
]
TODAY = "2027-03-03T10:00:00Z"  # a Wednesday


def user(text):
    return {"role": "user", "content": text}


def agent(text):
    return {"role": "assistant", "content": text}


def call(tool, id="c1", **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "content": None, "tool_calls": [{"id": id, "type": "function", "function": function}]}


def result(content="ok", id="c1", **more):
    return {"role": "tool", "tool_call_id": id, "content": content, **more}


def graph_of(*messages, at=TODAY):
    return fold("c", [Posted(at=at, message=message) for message in messages])


def conversation(number):
    rng = Random(number)
    name = f"{rng.choice(['Ada', 'Ben', 'Cleo'])} {rng.choice(['Stone', 'Marsh'])}"
    order, amount, count, sku = (
        str(rng.randint(1000, 99999)),
        rng.randint(5, 400),
        rng.randint(1, 9),
        f"K{rng.randint(10, 99)}",
    )
    phrase, day = rng.choice([("tomorrow", "2027-03-04"), ("next Monday", "2027-03-08"), ("March 20", "2027-03-20")])
    speed = rng.choice(["standard", "express"])
    middle = [
        [
            user("I can't get into my account"),
            agent("What is your name?"),
            user(rng.choice([name, f"It's {name}", f"My name is {name}."])),
            call("find_customer", name=name),
        ],
        [
            user(rng.choice(["I want a refund", "Please refund my order"])),
            agent("Which order, and how much?"),
            user(rng.choice([f"Order {order}, ${amount}", f"${amount} for order {order}"])),
            call("refund", order_id=order, amount=amount),
        ],
        [
            user(f"Send {count} of {sku} {phrase}, {speed}"),
            call("book_delivery", day=day, speed=speed, items=[{"sku": sku, "count": count}]),
        ],
        [user(rng.choice(["Get me a manager", "I want to talk to your boss"])), call("call_manager")],
    ][rng.choice([0, 0, 1, 1, 1, 2, 2, 3])]
    messages = [*middle, result(), agent("Done."), user("Thanks")]
    return {"id": f"shop-{number}", "started_at": TODAY, "messages": messages}


def write_conversations(path, numbers):
    path.write_text("".join(json.dumps(conversation(number)) + "\n" for number in numbers))
    return path
