"""A team with two CSV exports and no catalog, through the real commands."""

import json

from tests.processes import oncue

MESSAGES = "Ticket;Time;Speaker;Text\n7;13.03.2027 10:00;Customer;Refund order 0815\n7;13.03.2027 10:02;Agent;Done\n"
ACTIONS = "Ticket;Time;Action;order\n7;13.03.2027 10:01;refund;0815\n8;13.03.2027 10:01;refund;1\n"


def test_from_exports_to_an_audit_a_review_and_a_report(tmp_path):
    (tmp_path / "m.csv").write_text(MESSAGES)
    (tmp_path / "a.csv").write_text(ACTIONS)
    oncue(tmp_path, "init")
    assert "oncue import" in oncue(tmp_path, "tools", "list", expect=1).stderr
    done = oncue(tmp_path, "import", "m.csv", "--actions", "a.csv")
    assert "1 actions matched and 1 unmatched" in done.stdout and "a.csv:3: no message has" in done.stderr
    (tool,) = json.loads((tmp_path / "inferred-tools.json").read_text())["tools"]
    assert (tool["name"], tool["inputSchema"]["required"]) == ("refund", ["order"])

    audit = json.loads(oncue(tmp_path, "annotate", "--json", "--sample", "s.csv", "--output", "w.jsonl").stdout)
    assert (audit["calls"], audit["coverage"], audit["sampled"]) == (1, 1, 1)
    assert json.loads((tmp_path / "w.jsonl").read_text())["statuses"] == [{"refund": "ready"}, {}, {}]
    sheet = (tmp_path / "s.csv").read_text(encoding="utf-8")
    (tmp_path / "s.csv").write_text(sheet.replace(",,refund,", ",refund,,"), encoding="utf-8")
    assert "exists" in oncue(tmp_path, "annotate", "--sample", "s.csv", expect=1).stderr
    assert "0.6667" in oncue(tmp_path, "annotate", "--corrections", "s.csv").stdout

    done = oncue(tmp_path, "eval", "m.csv", "--actions", "a.csv", "--policy", "never", "--html", "r.html")
    assert "1 unmatched" in done.stderr and "a.csv:3: no message has" in done.stderr
    assert "Fault trigger rate" in done.stdout and "refund" in (tmp_path / "r.html").read_text()
