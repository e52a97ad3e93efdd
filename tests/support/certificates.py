"""Serving certificates from outside the chart, and writes that go on while they change."""

import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from claimkeeper.webhook.authority import new_authority, new_leaf
from claimkeeper.webhook.tls import pem_of
from tests.support.api import at_once, eventually, retried
from tests.support.objects import unique
from tests.support.reviews import SERVER_NAME

DAY = timedelta(days=1)
# Whatever happens to a test, its background load ends by itself.
_MAX_ROUNDS = 6000


def key_of(pair):
    return pair.to_pem().removeprefix(pem_of(pair.certificate))


def tls_secret(name, certificate, key, authority=None):
    files = {"tls.crt": certificate, "tls.key": key} | ({"ca.crt": authority} if authority else {})
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": "claimkeeper", "name": name},
        "type": "kubernetes.io/tls",
        "data": {file: b64encode(content).decode() for file, content in files.items()},
    }


def issue(api, name, *, with_ca=False):
    """Writes that Secret under a new CA, and returns the CA. cert-manager's is `with_ca`."""
    authority = new_authority(now := datetime.now(UTC), 30 * DAY)
    leaf, pem = new_leaf(authority, SERVER_NAME, now, DAY), pem_of(authority.certificate)
    secret = tls_secret(name, pem_of(leaf.certificate), key_of(leaf), pem if with_ca else None)
    api.apply(secret).stored()
    return authority.certificate


def own_secret(api, name):
    """A new Secret's CA, and the chart's values for it."""
    authority = issue(api, name)
    pem = pem_of(authority).decode()
    return authority, ("tls.mode=secret", f"tls.secret.name={name}", f"tls.secret.caBundle={pem}")


@contextmanager
def no_write_fails(api, *makers):
    """Each maker turns a new name into a legal object. A 429 is retried, as real clients do."""
    stop, replies = threading.Event(), []

    def write(make):
        manifest = make(unique("w"))
        return retried(lambda: api.create(manifest))

    def run():
        while len(replies) < _MAX_ROUNDS and not stop.wait(0.15):
            replies.append(at_once(write, makers))

    def more_rounds():
        goal = len(replies) + 3
        eventually(lambda: len(replies) >= goal or running.done(), seconds=180)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            more_rounds()
            yield more_rounds
            more_rounds()
        finally:
            stop.set()
        running.result()
    print(f"{len(replies) * len(makers):,} writes")
    failures = [one.message for some in replies for one in some if not one.ok]
    assert not failures, f"{len(failures)} writes failed, the first with: {failures[0]}"
