"""Scripted models: a verifier, a generator, and an OpenAI-compatible server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import ImageOps

from redmark.models.errors import ModelUnavailable
from redmark.models.generators.base import Generator
from redmark.models.verdict import Verdict
from redmark.models.verifiers.base import Verifier
from redmark.studio.runtime.model_host import ModelHost


def fails(*corners, p_false=0.9, label="extra", **more):
    boxes = [{"bbox": corners, "label": label, **more}] if corners else []
    return Verdict(answer=False, p_false=p_false, boxes=boxes, explanation="scripted")


PASSES = Verdict(answer=True, p_false=0.05)


class ScriptedVerifier(Verifier):
    """Takes a function of the query, or verdicts to give in turn, the last of them for ever."""

    batch_size = 4

    def __init__(self, *script):
        self.script, self.seen = list(script), []
        self.settings = {"verifier": "scripted"}

    def judge(self, queries, progress):
        verdicts = []
        for query in queries:
            self.seen.append(query)
            entry = self.script.pop(0) if len(self.script) > 1 else self.script[0]
            verdicts.append(entry(query, progress) if callable(entry) else entry)
        return verdicts


class ScriptedGenerator(Generator):
    name = "scripted"

    def __init__(self, paint=lambda job, progress: ImageOps.invert(job.crop)):
        self.script, self.jobs = paint, []

    def paint(self, job, progress):
        self.jobs.append(job)
        return self.script(job, progress)


class ScriptedHost(ModelHost):
    def __init__(self, verifier=None, generator=None, **others):
        super().__init__("scripted", "scripted")
        self.verifiers = {"scripted": verifier or ScriptedVerifier(PASSES), **others}
        self._generators["scripted"] = generator or ScriptedGenerator()

    def object_finder(self, progress):
        if not self.loaded_object_finder:
            raise ModelUnavailable("There is no segmenter.")
        return self.loaded_object_finder

    def verifier(self, progress, spec=None, options=None):
        return self.verifiers.get(spec or "scripted") or super().verifier(progress, spec, options)


def completion(text, finish="stop", logprobs=None):
    message = {"role": "assistant", "content": text}
    return {
        "choices": [
            {"index": 0, "message": message, "finish_reason": finish, "logprobs": logprobs and {"content": logprobs}}
        ]
    }


class MockServer(ThreadingHTTPServer):
    """`respond(body)` gives a reply, a list of chunks to stream, (status, reply), or None to cut the connection."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.requests = respond, []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # a client that timed out and left


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        body = (
            json.loads(raw)
            if "json" in self.headers["content-type"]
            else {"raw": raw, "type": self.headers["content-type"]}
        )
        self.server.requests.append(body)
        reply = self.server.respond(body)
        if reply is None:
            self.close_connection = True
            return
        status, reply = reply if isinstance(reply, tuple) else (200, reply)
        streamed = isinstance(reply, list)
        data = (
            "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in reply) if streamed else json.dumps(reply)
        ).encode()
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if streamed else "application/json")
        self.send_header("content-length", str(len(data)))
        self.send_header("retry-after-ms", "5")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
