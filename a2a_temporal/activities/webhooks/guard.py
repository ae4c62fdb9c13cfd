"""Keeps callers' webhooks away from the network that the worker is on.

A name can resolve to one address when it is checked and to another when it is used. So the guard is the thing that
connects: it looks the name up once, and opens the socket to an address that it has judged.
"""

import asyncio
import socket
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpcore

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
_CONNECT_SECONDS = 3


class ForbiddenAddress(Exception):
    """A webhook's host has no address that callers may reach."""

    def __init__(self) -> None:
        super().__init__("its host is private, loopback or link-local, and is not listed in push.allow_hosts")


class AddressGuard(httpcore.AnyIOBackend):
    """A network backend that connects only to public addresses and to `push.allow_hosts`."""

    def __init__(self, allow_hosts: Sequence[str]) -> None:
        self._networks = [ip_network(each) for each in allow_hosts if "/" in each]
        self._names = [each for each in allow_hosts if "/" not in each]

    async def addresses(self, host: str) -> list[str]:
        """Where the host may be reached. Raises `ForbiddenAddress`, or `OSError` if it cannot be looked up."""
        try:
            # An address is never a listed name, though its zone may end like one: ::1%a.corp.example.
            found = [ip_address(host)]
            listed = False
        except ValueError:
            found = [ip_address(address) for address in await resolve(host)]
            listed = self._is_listed(host)
        allowed = [str(each) for each in found if listed or self._may_reach(each)]
        if not allowed:
            raise ForbiddenAddress
        return allowed

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.AsyncNetworkStream:
        *others, last = await self.addresses(host)
        for address in others:
            try:
                return await super().connect_tcp(address, port, _CONNECT_SECONDS, local_address, socket_options)
            except (httpcore.ConnectError, httpcore.ConnectTimeout):
                continue
        return await super().connect_tcp(last, port, timeout, local_address, socket_options)

    def _is_listed(self, host: str) -> bool:
        name = host.lower().removesuffix(".")
        return any(name.endswith(each[1:]) if each.startswith("*") else name == each for each in self._names)

    def _may_reach(self, address: IPv4Address | IPv6Address) -> bool:
        address = _unwrapped(address)
        if any(address in network for network in self._networks):
            return True
        return address.is_global and not address.is_multicast and (address.version == 4 or address in _GLOBAL_UNICAST)


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(each[4][0]) for each in found))


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Several kinds of IPv6 address only stand for an IPv4 one."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address
