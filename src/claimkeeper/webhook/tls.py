"""The certificate being served. It changes under an open listener, and only for a good one."""

import asyncio
import logging
import ssl
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

log = logging.getLogger(__name__)


def pem_of(*certificates: x509.Certificate) -> bytes:
    return b"".join(one.public_bytes(Encoding.PEM) for one in certificates)


class ServingTls:
    def __init__(self, dns_name: str, client_ca_file: Path | None) -> None:
        self.dns_name = dns_name
        self.loaded = asyncio.Event()
        self.expiry: dict[str, float] = {}
        self.failures = 0
        self._client_ca_file = client_ca_file
        self._offered: tuple[bytes, str | None] | None = None
        self._last_fault = ""
        # Each handshake starts on this context and is handed to the current one.
        self.listening = self._current = self._new_context()
        self.listening.sni_callback = self._choose

    def offer(self, pem: bytes) -> bool:
        """Serves this chain and key, and the present client CA, if they are fit to serve.

        Returns whether they are.
        """
        try:
            client_ca = self._client_ca_file.read_text() if self._client_ca_file else None
            if (pem, client_ca) == self._offered:
                return True
            leaf = x509.load_pem_x509_certificates(pem)[0]
            self._check(leaf)
            context = self._new_context()
            with tempfile.NamedTemporaryFile() as file:  # ssl reads keys from files only.
                file.write(pem)
                file.flush()
                context.load_cert_chain(file.name, password="")
            if client_ca is not None:
                context.load_verify_locations(cadata=client_ca)
        except (OSError, ValueError, x509.ExtensionNotFound) as error:
            self.failed(error)
            return False
        self._current, self._offered, self._last_fault = context, (pem, client_ca), ""
        self.expiry["serving"] = leaf.not_valid_after_utc.timestamp()
        self.loaded.set()
        log.info("serving a new certificate", extra={"expires": leaf.not_valid_after_utc})
        return True

    def failed(self, error: Exception) -> None:
        self.failures += 1
        if str(error) != self._last_fault:
            self._last_fault = str(error)
            log.error("certificate not updated", extra={"cause": str(error)})

    def _check(self, leaf: x509.Certificate) -> None:
        start, end = leaf.not_valid_before_utc, leaf.not_valid_after_utc
        if not start <= datetime.now(UTC) < end:
            raise ValueError(f"the certificate is valid only from {start} to {end}; renew it")
        names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        wanted = {self.dns_name, f"*.{self.dns_name.partition('.')[2]}"}
        if wanted.isdisjoint(name.lower() for name in names.get_values_for_type(x509.DNSName)):
            raise ValueError(f"the certificate is not for {self.dns_name}; add that DNS name")

    def _new_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        if self._client_ca_file:
            context.verify_mode = ssl.CERT_REQUIRED
        return context

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._current
