"""A certificate from a mounted Secret, which cert-manager or an administrator renews."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm

from claimkeeper.webhook.tls import ServingTls
from claimkeeper.webhook.trust import POLL_SECONDS, StoredTrust, unexpired

_UNTRUSTED = (
    "no CA in caBundle signs the certificate; add its CA to tls.secret.caBundle, or use an issuer "
    "that writes ca.crt"
)


class MountedCertificate:
    poll_seconds = POLL_SECONDS
    # Twice the 90 s that a kubelet may take to refresh a mounted Secret.
    lag_seconds = 180.0

    def __init__(self, folder: Path, tls: ServingTls) -> None:
        self._folder, self._tls = folder, tls
        # The CAs of the certificate being served, which outlasts a successor that is unfit.
        self._serving_under: list[x509.Certificate] = []

    async def renew(self, stored: StoredTrust) -> list[x509.Certificate]:
        authorities = self._authorities(stored)
        if all(map(stored.has, authorities)):
            try:
                self._serve(stored)
            except (OSError, ValueError) as error:
                self._tls.failed(error)
        return [*authorities, *self._serving_under]

    def _authorities(self, stored: StoredTrust) -> list[x509.Certificate]:
        file = self._folder / "ca.crt"
        pem = stored.given.encode() or (file.read_bytes() if file.exists() else b"")
        try:
            return unexpired(x509.load_pem_x509_certificates(pem)) if pem else []
        except ValueError as error:
            where = "tls.secret.caBundle" if stored.given else "the Secret's ca.crt"
            raise ValueError(f"{where} is damaged; give it the CAs as PEM: {error}") from error

    def _serve(self, stored: StoredTrust) -> None:
        """The Secret and the values change at different moments, so the signature is checked."""
        pair = b"\n".join((self._folder / name).read_bytes() for name in ("tls.crt", "tls.key"))
        chain = x509.load_pem_x509_certificates(pair)
        trusted = filter(stored.has, stored.bundles[0] if stored.bundles else ())
        signers = [authority for authority in trusted if _signs(authority, chain)]
        if stored.bundles and not signers:
            raise ValueError(_UNTRUSTED)
        if self._tls.offer(pair):
            self._serving_under = signers


def _signs(authority: x509.Certificate, chain: Sequence[x509.Certificate]) -> bool:
    for certificate in chain:
        with suppress(InvalidSignature, UnsupportedAlgorithm, TypeError, ValueError):
            certificate.verify_directly_issued_by(authority)
            return True
    return authority in chain
