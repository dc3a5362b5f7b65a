"""Stands in for an inference server. GET /N answers with a number for training step N.

It refuses the steps beyond the number in the file "allowed", so that a test decides how far training gets.
"""
import argparse
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        step = 0 if self.path == "/health" else int(self.path[1:])
        self.send_response(200 if step <= int(Path("allowed").read_text() or 0) else 503)
        self.end_headers()
        self.wfile.write(str(1 + step % 7 / 10).encode())

    def log_message(self, *_: object) -> None:
        pass


parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int, required=True)
HTTPServer(("", parser.parse_args().port), Handler).serve_forever()
