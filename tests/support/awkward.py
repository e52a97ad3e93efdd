"""Writing objects that are too deep for Python's own JSON, and so for `Api`."""

import json
import re

from tests.support.api import MERGE, Reply, path_of, retried

# The API server takes 10,000 levels, and an object has five above the first of these.
DEEPEST = 9_995


def with_deep_fields(manifest, depth, key="f:a"):
    """Gives it a field owner whose fields are nested that deeply, once it is `spelled`."""
    entry = {
        "manager": "deep",
        "operation": "Update",
        "apiVersion": manifest["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": f"<nest {depth} {key.encode().hex()}>",
    }
    return manifest | {"metadata": manifest["metadata"] | {"managedFields": [entry]}}


def _nest(found):
    depth, key = int(found[1]), json.dumps(bytes.fromhex(found[2]).decode())
    return f"{{{key}:" * depth + "{}" + "}" * depth


def spelled(body):
    return re.sub(r'"<nest (\d+) (\w+)>"', _nest, json.dumps(body, separators=(",", ":")))


def send(api, method, path, body=None):
    """The body of a successful reply is its text."""
    text = spelled(body)
    headers = api._headers | {"Content-Type": MERGE if method == "PATCH" else "application/json"}

    def once():
        got = api._pool.request(method, path, body=text if body else None, headers=headers)
        answer = got.data.decode() if got.status < 300 else got.json()
        # On a busy machine, a review of many megabytes can outlast the webhook's timeout.
        late = got.status == 500 and "deadline exceeded" in answer["message"]
        return Reply(503 if late else got.status, answer, got.headers.getlist("Warning"))

    return retried(once, (429, 503))


def create(api, manifest):
    return send(api, "POST", path_of(manifest, named=False), manifest)


def patch(api, manifest, changes, subresource=""):
    return send(api, "PATCH", path_of(manifest) + subresource, changes)


def text_of(api, manifest):
    return send(api, "GET", path_of(manifest)).stored()
