"""ZeroGPU without its hardware. The real `spaces` package patches torch, packs the weights, forks and pickles.

Only the scheduler and the worker's move to CUDA are stood in for. Run as a script, this starts ./app.py that way.
"""

import json
import runpy
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Scheduler(ThreadingHTTPServer):
    """Grants each token the number of calls in `quota`."""

    def __init__(self, **quota):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.quota, self.granted, self.workers, self.started = quota, Counter(), set(), False
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, address = self.server, urlsplit(self.path)
        given, status, reply = dict(parse_qsl(address.query)), 200, {}
        if address.path == "/startup-report":
            server.started = True
        elif address.path == "/allow":
            server.workers.add(int(given["pid"]))
        elif address.path == "/schedule":
            if server.granted[given.get("token")] < server.quota.get(given.get("token"), 0):
                server.granted[given["token"]] += 1
                reply = {"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "GPU-0", "allowToken": "allowed"}
            else:
                status, reply = 429, {"left": 0, "wait": 3600}
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


def _start_app():
    from spaces.zero import torch as device
    from spaces.zero.torch.patching import cuda_aliases

    pack, weights = device.pack, []

    def keep_and_pack():
        weights.extend(cuda_aliases.items())
        assert weights, "no model went to CUDA before the launch"
        return pack()

    def move(callback=None):
        for placeholder, weight in weights:
            placeholder.data = weight

    device.pack, device.init, device.move = keep_and_pack, lambda uuid: None, move
    sys.argv, sys.path[0] = ["app.py"], "."
    runpy.run_path("app.py", run_name="__main__")


if __name__ == "__main__":
    _start_app()
