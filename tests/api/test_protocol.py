import socket
import time

import pytest

from tests.processes import KEY

BODY = b'{"messages": []}'
POST = (
    f"POST /v1/conversations/c/messages HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {KEY}\r\n"
    f"Content-Type: application/json\r\nContent-Length: {len(BODY)}\r\n"
).encode()


@pytest.fixture
def wire(start):
    with socket.create_connection(("127.0.0.1", start().base_url.port), 30) as connection:
        yield connection


def test_a_head_with_no_body_behind_it_is_not_held_back(wire):
    wire.sendall(POST + b"Expect: 100-continue\r\n\r\n")
    assert wire.recv(999) == b"HTTP/1.1 100 Continue\r\n\r\n"
    wire.sendall(BODY)
    answer = wire.recv(9999)
    assert answer.startswith(b"HTTP/1.1 200") and answer.endswith(b"}")


def test_pipelined_answers_are_whole_and_in_order_before_the_connection_closes(wire):
    wire.sendall(POST + b"\r\n" + BODY + b"HEAD /nowhere HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
    with wire.makefile("rb") as stream:
        _, first, second = stream.read().split(b"HTTP/1.1 ")
    assert first.startswith(b"200") and first.endswith(b"}") and second.startswith(b"401")


@pytest.mark.parametrize("apart", [False, True])
def test_an_offer_of_http_2_is_passed_over_and_the_body_is_read(wire, apart):
    head = POST + b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n\r\n"
    for _ in range(2):
        for part in [head, BODY] if apart else [head + BODY]:
            wire.sendall(part)
            time.sleep(0.05)
        answer = wire.recv(9999)
        assert answer.startswith(b"HTTP/1.1 200") and answer.endswith(b"}")
