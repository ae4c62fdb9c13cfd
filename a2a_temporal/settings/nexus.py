"""Which caller each Nexus endpoint stands for."""

from pydantic import Field, field_validator

from ..journal.callers import TEMPORAL, Caller
from .callers import Callers
from .section import Section


class NexusEndpoint(Section):
    """`[nexus.ENDPOINT]`: the caller who owns the tasks that are started through one Nexus endpoint."""

    caller: str = Field(min_length=1)
    """The caller's name. If `callers` has it, the tenant and the roles default to those."""
    tenant: str | None = None
    """A caller never sees another tenant's tasks."""
    roles: list[str] | None = None
    """For agents that only holders of a role may start."""

    @field_validator("caller")
    @classmethod
    def _not_reserved(cls, name: str) -> str:
        if name == TEMPORAL.name:
            raise ValueError(f"the name '{name}' is kept for direct signals; choose another")
        return name

    def as_caller(self, callers: Callers) -> Caller:
        """The identity that the endpoint's requests have."""
        key = callers.get(self.caller)
        tenant, roles = (key.tenant, key.roles) if key else ("", [])
        return Caller(
            name=self.caller,
            tenant=tenant if self.tenant is None else self.tenant,
            roles=tuple(roles if self.roles is None else self.roles),
        )
