"""A certificate from a mounted Secret, which cert-manager or an administrator renews."""

from pathlib import Path

from cryptography import x509

from claimkeeper.webhook.tls import ServingTls
from claimkeeper.webhook.trust import POLL_SECONDS, StoredTrust, unexpired


class MountedCertificate:
    poll_seconds = POLL_SECONDS
    # Twice the 90 s that a kubelet may take to refresh a mounted Secret.
    lag_seconds = 180.0

    def __init__(self, folder: Path, tls: ServingTls) -> None:
        self._folder, self._tls = folder, tls
        # The CAs that came with the certificate being served, which outlasts a bad successor.
        self._serving_under: list[x509.Certificate] = []

    async def renew(self, stored: StoredTrust) -> list[x509.Certificate]:
        """With no CA in the values or the Secret it needs none, and caBundle is left alone."""
        # The CAs are read last, so that they are never older than the certificate.
        pair = b"\n".join((self._folder / name).read_bytes() for name in ("tls.crt", "tls.key"))
        authorities = self._authorities(stored)
        if all(map(stored.has, authorities)) and self._tls.offer(pair):
            self._serving_under = authorities
        return [*authorities, *self._serving_under]

    def _authorities(self, stored: StoredTrust) -> list[x509.Certificate]:
        file = self._folder / "ca.crt"
        pem = stored.given.encode() or (file.read_bytes() if file.exists() else b"")
        try:
            return unexpired(x509.load_pem_x509_certificates(pem)) if pem else []
        except ValueError as error:
            where = "tls.secret.caBundle" if stored.given else "the Secret's ca.crt"
            raise ValueError(f"{where} is damaged; give it the CAs as PEM: {error}") from error
