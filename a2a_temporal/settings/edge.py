"""What the bridge accepts and how it presents itself."""

from .section import Section


class Limits(Section):
    body_bytes: int = 16 * 1024 * 1024


class Cards(Section):
    max_age: int = 300


class Grpc(Section):
    port: int | None = None
