"""An annotator's page, as the server sees it."""

import json
from http.client import HTTPConnection
from urllib.parse import urlencode
from uuid import uuid4

PASSWORD = "for benchmarks only"


class Client:
    def __init__(self, port, name=None):
        self.connection = HTTPConnection("127.0.0.1", port, timeout=120)
        self.headers = {"content-type": "application/json"}
        if name:
            form = urlencode({"username": name, "password": PASSWORD})
            self.connection.request("POST", "/login", form, {"content-type": "application/x-www-form-urlencoded"})
            reply = self.connection.getresponse()
            reply.read()
            self.headers["cookie"] = reply.headers["set-cookie"].split(";")[0]
        self.owner = self.call("me")["owner"]
        self.desk = uuid4().hex
        self.held = []  # item keys, the one on display first
        self.cards = {}  # by item key
        self.outbox = []  # saves that the server has not acknowledged
        self.acknowledged = []  # the ids of those that it has

    def call(self, path, body=None):
        try:
            self.connection.request(
                "GET" if body is None else "POST", f"/redmark/{path}", body and json.dumps(body), self.headers
            )
            reply = self.connection.getresponse()
            text = reply.read()
        except Exception:
            self.connection.close()
            raise
        assert reply.status == 200, text
        return json.loads(text)

    def step(self, **view):
        """Accepts the item on display and gets the next. A save that fails stays in the outbox for the next step."""
        if self.held and not self.outbox:
            pk = self.held.pop(0)
            prediction = self.cards.pop(pk)["prediction"] or {"answer": True, "boxes": [], "run": None}
            self.outbox = [
                {
                    "id": uuid4().hex,
                    "item": pk,
                    "answer": bool(prediction["answer"]),
                    "boxes": prediction["boxes"],
                    "shown_run": prediction["run"],
                }
            ]
        request = {"desk": self.desk, "saves": self.outbox, "held": self.held, "depth": 4, "view": view}
        reply = self.call("desk/sync", {"owner": self.owner, "request": request})
        assert not reply["refused"], reply
        self.acknowledged += reply["saved"]
        self.held = reply["holding"]
        self.outbox = []
        self.cards |= {card["pk"]: card for card in reply["cards"]}
        return [card["pk"] for card in reply["cards"]]
