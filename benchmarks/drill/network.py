"""A TCP proxy whose connections can be cut or slowed."""

import asyncio
import contextlib
import time
from typing import Self


class TcpProxy:
    """Passes the connections to its own port on to another."""

    def __init__(self, to_port: int = 0, to_host: str = "127.0.0.1") -> None:
        self.to_port = to_port
        self._to_host = to_host
        self.slow_until = 0.0
        self._open: set[asyncio.StreamWriter] = set()

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self.url = f"http://{self.address}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        self.cut()

    def cut(self) -> None:
        """Whatever is held up at the moment is lost."""
        for writer in list(self._open):
            writer.transport.abort()

    async def _connect(self, near_reader: asyncio.StreamReader, near: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(near):
            far_reader, far = await asyncio.open_connection(self._to_host, self.to_port)
            self._open |= {near, far}
            await asyncio.gather(self._forward(near_reader, far), self._forward(far_reader, near))

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65_536):
                if time.monotonic() < self.slow_until:
                    await asyncio.sleep(0.4)
                if writer.is_closing():
                    break
                writer.write(data)
                await writer.drain()
        self._open.discard(writer)
