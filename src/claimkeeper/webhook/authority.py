"""The built-in CA: shared through a Secret, and renewed with overlap.

No replica leads. Each runs the same steps, and compare-and-swap settles their races. A CA gets a
successor with a third of its life left, signs only once the API server trusts it, and stays trusted
until it expires. No leaf outlives its CA, and a leaf's key never leaves its replica.
"""

import logging
import secrets
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from claimkeeper.cluster.settings import Settings
from claimkeeper.kube.client import MERGE_PATCH, Client, Json
from claimkeeper.webhook.tls import ServingTls, pem_of
from claimkeeper.webhook.trust import POLL_SECONDS, StoredTrust

# Certificates start early, in case the API server's clock is behind.
_BACKDATE = timedelta(minutes=5)

log = logging.getLogger(__name__)

# Each key of the Secret that starts like this holds one CA: its certificate, then its key.
_KEY_PREFIX = "ca-"
_RENEW_AT = 2 / 3
# A successor is left this part of its life to reach every API server before it signs.
_SIGN_FROM = 1 / 12


class Pair(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def from_pem(cls, pem: bytes) -> Self:
        key = serialization.load_pem_private_key(pem, password=None)
        certificate = x509.load_pem_x509_certificate(pem)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError("the key is not an ECDSA key")
        if key.public_key() != certificate.public_key():
            raise ValueError("the key does not belong to the certificate")
        return cls(certificate, key)

    def to_pem(self) -> bytes:
        return pem_of(self.certificate) + self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )

    @property
    def issued(self) -> datetime:
        return self.certificate.not_valid_before_utc + _BACKDATE

    @property
    def expires(self) -> datetime:
        return self.certificate.not_valid_after_utc

    def spent(self, moment: datetime) -> float:
        """The part of its life that has passed."""
        return (moment - self.issued) / max(self.expires - self.issued, timedelta(seconds=1))


def new_authority(moment: datetime, lifetime: timedelta) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"claimkeeper-ca-{secrets.token_hex(4)}")
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=True,
        crl_sign=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    certificate = (
        _builder(name, name, key, moment, moment + lifetime)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
        .sign(key, hashes.SHA256())
    )
    return Pair(certificate, key)


def new_leaf(authority: Pair, dns_name: str, moment: datetime, lifetime: timedelta) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    expires = min(moment + lifetime, authority.expires)
    signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key())
    certificate = (
        _builder(_name("claimkeeper"), authority.certificate.subject, key, moment, expires)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(dns_name)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(signer, critical=False)
        .sign(authority.key, hashes.SHA256())
    )
    return Pair(certificate, key)


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _builder(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    moment: datetime,
    expires: datetime,
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(moment - _BACKDATE)
        .not_valid_after(expires)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


class Authority:
    # After the Secret has been emptied, other replicas need a few polls to give up their leaves.
    lag_seconds = 12 * POLL_SECONDS

    def __init__(self, client: Client, settings: Settings, tls: ServingTls) -> None:
        self.poll_seconds = min(POLL_SECONDS, settings.leaf_lifetime / 12)
        self._client, self._tls = client, tls
        self._ca_lifetime = timedelta(seconds=settings.ca_lifetime)
        self._leaf_lifetime = timedelta(seconds=settings.leaf_lifetime)
        self._secret = f"/api/v1/namespaces/{settings.namespace}/secrets/{settings.name}-ca"
        self._leaf: Pair | None = None

    async def renew(self, stored: StoredTrust) -> list[x509.Certificate]:
        moment = datetime.now(UTC)
        authorities = await self._authorities(moment)
        self._tls.expiry["ca"] = authorities[-1].expires.timestamp()
        if trusted := [ca for ca in authorities if stored.has(ca.certificate)]:
            self._sign(trusted, moment)
        return [ca.certificate for ca in authorities]

    async def _authorities(self, moment: datetime) -> list[Pair]:
        """The unexpired CAs, oldest first, after any renewal that is due."""
        secret = await self._client.find(self._secret)
        if secret is None:
            raise ValueError(f"{self._secret} is missing; `helm upgrade` creates it again")
        try:
            stored = {
                key: Pair.from_pem(b64decode(value))
                for key, value in secret.get("data", {}).items()
                if key.startswith(_KEY_PREFIX)
            }
        except (ValueError, TypeError) as error:
            raise ValueError(f"{self._secret} is damaged; remove its data: {error}") from error
        changes: Json = {key: None for key, ca in stored.items() if ca.expires <= moment}
        live = sorted((ca for ca in stored.values() if ca.expires > moment), key=lambda c: c.issued)
        if not live or live[-1].spent(moment) >= _RENEW_AT:
            live.append(fresh := new_authority(moment, self._ca_lifetime))
            changes[f"{_KEY_PREFIX}{moment:%Y%m%dT%H%M%SZ}.pem"] = b64encode(
                fresh.to_pem()
            ).decode()
        if changes:
            version = {"resourceVersion": secret["metadata"]["resourceVersion"]}
            patch = {"metadata": version, "data": changes}
            await self._client.call("PATCH", self._secret, patch, content_type=MERGE_PATCH)
            log.info("CA Secret updated", extra={"authorities": len(live)})
        return live

    def _sign(self, trusted: list[Pair], moment: datetime) -> None:
        def seasoned(ca: Pair) -> bool:
            return ca.spent(moment) >= _SIGN_FROM

        signer = next(filter(seasoned, reversed(trusted)), trusted[0])
        if signer.spent(moment) >= 1 - _SIGN_FROM:
            signer = trusted[-1]  # The successor came late, or has a far longer life.
        leaf = self._leaf
        if (
            leaf is None
            or leaf.certificate.issuer != signer.certificate.subject
            or leaf.spent(moment) >= _RENEW_AT
        ):
            self._leaf = leaf = new_leaf(signer, self._tls.dns_name, moment, self._leaf_lifetime)
        self._tls.offer(leaf.to_pem())
