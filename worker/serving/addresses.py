"""Where a worker listens, and the address that it gives to the other workers."""

import ipaddress
import re

from worker.base.errors import ConfigError
from worker.base.values import literal

DEFAULT_LISTEN = "127.0.0.1:9464"
_HOST = re.compile(r"[A-Za-z0-9._:-]{0,253}")


def parse_address(text: str, option: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    is_port = port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 65536
    if not (colon and is_port and _HOST.fullmatch(host.strip("[]"))):
        raise ConfigError(f"{option}: {literal(text)} is not HOST:PORT, like {DEFAULT_LISTEN}.")
    return host.strip("[]") or "0.0.0.0", int(port)


def spelled(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_wildcard(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return False


def advertised(host: str, port: int) -> str:
    """With no host if it listens on all of them. The others then use what the broker sees."""
    return spelled("" if is_wildcard(host) else host, port)
