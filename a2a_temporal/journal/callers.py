"""Who is asking."""

from .model import JsonModel

OPERATORS = "operators"


class Caller(JsonModel):
    """An authenticated identity. Two callers are the same when their names and tenants are."""

    name: str
    tenant: str = ""
    roles: tuple[str, ...] = ()
    trusted: bool = False
    """Holds every role and may answer anything: the one caller of an open bridge, and direct Temporal signals."""

    def holds(self, role: str) -> bool:
        return self.trusted or role in self.roles


ANONYMOUS = Caller(name="anonymous", trusted=True)
TEMPORAL = Caller(name="temporal", trusted=True)
