"""A real Prometheus on loopback, with a made-up past. conda-forge's build has no promtool."""

import asyncio
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import urllib3
import yaml

from claimkeeper.sandbox import binaries
from tests.support.api import eventually


@contextmanager
def prometheus(folder, rules, samples):
    """Yields a function that calls its API. `samples` are (series, value, time), oldest first."""
    tools = asyncio.run(binaries.fetch("prometheus-2", ["prometheus 2.*"], ("prometheus",), print))
    # A scrape may carry its own timestamps, so one scrape delivers the whole past.
    body = "".join(f"{series} {value} {at * 1000}\n" for series, value, at in samples).encode()

    class Past(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    with ExitStack() as stack:
        target = stack.enter_context(HTTPServer(("127.0.0.1", 0), Past))
        threading.Thread(target=target.serve_forever).start()
        stack.callback(target.shutdown)
        job = {
            "job_name": "past",
            "honor_labels": True,
            "static_configs": [{"targets": [f"127.0.0.1:{target.server_port}"]}],
        }
        configuration = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [job],
        }
        (folder / "prometheus.yml").write_text(yaml.safe_dump(configuration))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        # Prometheus takes no sample that is more than half a block older than its newest.
        flags = [f"--web.listen-address=127.0.0.1:{port}", "--storage.tsdb.min-block-duration=7d"]
        (folder / "rules.yaml").write_text(yaml.safe_dump({"groups": [rules]}))
        server = stack.enter_context(subprocess.Popen([tools / "prometheus", *flags], cwd=folder))
        stack.callback(server.kill)
        pool = stack.enter_context(urllib3.HTTPConnectionPool("127.0.0.1", port, retries=False))

        def ask(path, **fields):
            response = pool.request("GET", f"/api/v1/{path}", fields=fields, timeout=60)
            assert response.status == 200, response.data
            return response.json()["data"]

        def scraped():
            assert server.poll() is None, "Prometheus exited; its output says why"
            with suppress(urllib3.exceptions.HTTPError):
                ready = pool.request("GET", "/-/ready", timeout=60).status == 200
                return ready and ask("query", query="up == 1")["result"]

        eventually(scraped)
        yield ask
