"""Where a client's requests go, by what way, and for how long it tries."""

import base64
import os
import ssl
import threading
import urllib.request

import certifi
from yarl import URL

from probserve.errors import InvalidInput
from probserve.machine import is_loopback
from probserve.tensors import is_size


class Target:
    """A client's arguments, checked."""

    def __init__(
        self,
        url: str,
        api_key: str | None,
        timeout: float | None,
        retries: int,
        verify: ssl.SSLContext | bool,
    ) -> None:
        if timeout is not None and not 0 < timeout <= threading.TIMEOUT_MAX:
            raise InvalidInput("timeout must be a positive number, or None.", field="timeout")
        if not is_size(retries):
            raise InvalidInput("retries must be a whole number, and not negative.", field="retries")
        if (parsed := _web_address(url)) is None:
            raise InvalidInput("url must be like http://127.0.0.1:8000.", field="url")
        if not isinstance(verify, ssl.SSLContext | bool):
            raise InvalidInput("verify must be True, False or an ssl.SSLContext.", field="verify")
        self.url = f"{parsed.origin()}{parsed.raw_path.removesuffix('/')}"  # with no password
        self.address = parsed.origin().raw_authority  # for messages
        self.headers, self.proxy = _headers(parsed, api_key), _proxy_for(parsed)
        self.trust = _usual_trust() if verify is True and parsed.scheme == "https" else verify
        self.timeout, self.retries = timeout, retries


def _web_address(text: str) -> URL | None:
    try:
        url = URL(str(text))
        return url if url.scheme in ("http", "https") and url.host and url.port else None
    except ValueError:
        return None


def _headers(url: URL, api_key: str | None) -> dict[str, str]:
    headers = {"content-type": "application/octet-stream", "accept-encoding": "identity"}
    headers["user-agent"] = "probserve"  # some firewalls refuse a request that has none
    if api_key:
        key = api_key.strip()  # one that was read from a file ends in a newline
        if not (key.isascii() and key.isprintable()):
            raise InvalidInput("api_key must be printable ASCII.", field="api_key")
        headers["authorization"] = f"Bearer {key}"
    if url.user or url.password:
        secret = f"{url.user or ''}:{url.password or ''}".encode()
        headers["authorization"] = f"Basic {base64.b64encode(secret).decode()}"
    return headers


def _proxy_for(url: URL) -> URL | None:
    proxies, host = urllib.request.getproxies(), url.raw_host or ""
    named = proxies.get(url.scheme) or proxies.get("all")
    if not named or is_loopback(host) or urllib.request.proxy_bypass(f"{host}:{url.port}"):
        return None
    if (proxy := _web_address(named if "://" in named else f"http://{named}")) is None:
        raise InvalidInput(
            "The environment's proxy must be like http://proxy:3128; SOCKS is not supported. "
            f"Set {url.scheme.upper()}_PROXY, or list the server in NO_PROXY."
        )
    return proxy


def _usual_trust() -> ssl.SSLContext:
    """certifi's authorities, since Python has none on some systems, unless others are named."""
    are_named = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    return ssl.create_default_context(cafile=None if are_named else certifi.where())
