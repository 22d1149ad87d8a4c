import base64
import hmac
import time
from unittest.mock import Mock

from oncue.core.events import Opened
from oncue.storage import outbox
from oncue.storage.log import Addition
from oncue.storage.outbox import Delivery
from tests.crm import ask, eventually, running_crm
from tests.desk import open_desk


def test_a_delivery_is_signed_and_retried_across_a_restart(crm, tmp_path, monkeypatch):
    monkeypatch.setenv("HOOK", f"whsec_{base64.b64encode(b'secret').decode()}")
    with running_crm() as receiver:
        receiver.status = 500
        crm.configure(tmp_path, webhooks=[{"url": f"{receiver.url}/hook", "secret": "${HOOK}"}])
        with open_desk(tmp_path) as desk:
            action = desk.say(ask("verify"))
            eventually(lambda: receiver.received)
        receiver.status = 200
        with open_desk(tmp_path):
            eventually(lambda: len(receiver.received) > 1)
    first, again = receiver.received[0], receiver.received[-1]
    assert (first.headers["webhook-id"], first.body) == (again.headers["webhook-id"], again.body)
    assert receiver.bodies()[0] == {"type": "action", "conversation": "c", "position": 4, "action": action}
    signed = f"{again.headers['webhook-id']}.{again.headers['webhook-timestamp']}.".encode() + again.body
    assert (
        again.headers["webhook-signature"]
        == f"v1,{base64.b64encode(hmac.digest(b'secret', signed, 'sha256')).decode()}"
    )


def test_a_delivery_to_an_unknown_address_is_left_to_others_for_a_week(project, monkeypatch):
    project.log.append(Addition("c", 0, [Opened(by="")], deliveries=[Delivery("1", "http://new", "{}")]))
    assert project.outbox.take(9, "http://old") == []
    for days, left in ((6, 1), (14, 0)):
        monkeypatch.setattr(outbox, "time", Mock(time=Mock(return_value=time.time() + days * 86400)))
        project.outbox.drop_abandoned()
        assert len(project.outbox.take(9, "http://new")) == left
