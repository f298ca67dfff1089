"""Throwaway certificate authorities."""

import datetime
import functools
import ipaddress
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .process import new_folder, unique

PEM = serialization.Encoding.PEM


class Identity(NamedTuple):
    """Paths of PEM files."""

    cert: Path
    key: Path
    key_and_cert: Path


def _subject(name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])


def _alternative_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Authority:
    """`cert` is the file that clients trust."""

    def __init__(self):
        self.folder = new_folder("ca")
        self._name = self.folder.name
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.cert = self.folder / "ca.pem"
        signs_certificates = x509.KeyUsage(*[False] * 5, True, True, False, False)
        extensions = [x509.BasicConstraints(True, None), signs_certificates]
        self.cert.write_bytes(self._sign(self._name, self._key, extensions))

    def _sign(self, name, key, extensions):
        now = datetime.datetime.now(datetime.timezone.utc)
        builder = x509.CertificateBuilder(
            issuer_name=_subject(self._name),
            subject_name=_subject(name),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - datetime.timedelta(days=1),
            not_valid_after=now + datetime.timedelta(days=90),
        )
        for extension in [
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ]:
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)

    def issue(self, *names, folder=None):
        """A server or client identity for these host names and addresses; the first is its CN."""
        key = ec.generate_private_key(ec.SECP256R1())
        alternatives = x509.SubjectAlternativeName([_alternative_name(name) for name in names])
        cert_pem = self._sign(names[0], key, [alternatives])
        key_pem = key.private_bytes(
            PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        stem = (folder or self.folder) / unique("identity")
        identity = Identity(*(stem.with_suffix(suffix) for suffix in (".crt", ".key", ".pem")))
        for path, content in zip(identity, (cert_pem, key_pem, key_pem + cert_pem), strict=True):
            path.touch(0o600)
            path.write_bytes(content)
        return identity


@functools.cache
def authority():
    """The authority that signed every test server's certificate."""
    return Authority()
