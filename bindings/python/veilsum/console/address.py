"""Where a port listens."""

from __future__ import annotations

import argparse
import ipaddress
import re
import socket
from typing import NamedTuple


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Address:
        """From `HOST:PORT`, or from a port alone, which is then on loopback."""
        match = re.fullmatch(r"(?:(?:\[([^\]]+)\]|([^:\[\]]+))?:)?([0-9]{1,5})", text)
        if match is None or int(match[3]) > 65535:
            raise argparse.ArgumentTypeError(f"{text!r} is not an address, such as 127.0.0.1:8741 or [::1]:8741")
        return cls(match[1] or match[2] or "127.0.0.1", int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        """For the address of a bound socket, whose host is never a name."""
        return ipaddress.ip_address(self.host).is_loopback

    def listen(self) -> socket.socket:
        return socket.create_server(self, family=socket.AF_INET6 if ":" in self.host else socket.AF_INET)
