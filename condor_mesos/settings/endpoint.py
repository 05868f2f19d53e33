"""The address of an object store, and the authority that vouches for it."""

import base64
import re
import ssl
from typing import Annotated

from pydantic import AfterValidator

PORTS = {"http": 80, "https": 443}
MOST_CERTIFICATE_BYTES = 16384


def endpoint(text: str) -> str:
    """Without the scheme's own port, which some stores leave out when they check a signature."""
    parts = re.fullmatch(r"(?:(https?)://)?([a-z0-9][a-z0-9_.-]*)(?::(\d{1,5}))?/*", text.strip("\"' ").lower())
    if not parts or not 0 < int(parts[3] or 1) <= 65535:
        raise ValueError("write the S3 endpoint with no bucket, path or keys, such as https://s3.example.org:8080")
    scheme, host, port = parts[1] or "https", parts[2], int(parts[3] or 0)
    return f"{scheme}://{host}" if port in (0, PORTS[scheme]) else f"{scheme}://{host}:{port}"


def certificates(text: str) -> str:
    """Written anew, so that it does not matter how its lines were broken or indented."""
    if "PRIVATE KEY" in text:
        raise ValueError("this holds a private key, which every job could read; give only the certificate")
    if len(text) > MOST_CERTIFICATE_BYTES:
        raise ValueError(f"give at most {MOST_CERTIFICATE_BYTES:,} characters; only the store's authority is needed")
    try:
        bodies = re.findall(r"-----BEGIN CERTIFICATE-----(.*?)-----END CERTIFICATE-----", text, re.DOTALL)
        pem = "".join(ssl.DER_cert_to_PEM_cert(base64.b64decode(body)) for body in bodies)
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (ssl.SSLError, ValueError, TypeError):
        raise ValueError("give the certificate's own text, as PEM, and not the name of its file") from None
    return pem.strip()


Endpoint = Annotated[str, AfterValidator(endpoint)]
Certificates = Annotated[str, AfterValidator(certificates)]
