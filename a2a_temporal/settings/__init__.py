"""Settings: a TOML file, overridden by `A2A_TEMPORAL_*` environment variables."""

import os
from pathlib import Path

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, model_validator

from .adopted import AdoptedExecutor, AdoptedWorkflow
from .callers import Access, Callers, Oidc
from .edge import Cards, Grpc, Limits
from .push import Push
from .remotes import Proxy, Remote, by_name
from .section import Section
from .storage import BlobStore

__all__ = ["Settings"]


class Settings(Section):
    task_queue: str = "a2a"
    public_url: str | None = None
    default_agent: str | None = None
    secret_key: SecretStr | None = None
    data_converter: str | None = None
    """`module:function` that returns the team's own data converter."""
    temporal_ui_url: str | None = None
    temporal_executable: Path | None = None
    """The `temporal` program for `dev` and `demo`."""

    dedupe: bool = True
    max_blocking_wait: PositiveFloat = 60
    """Seconds that a blocking send waits before it returns the task as it stands."""
    max_queued_wait: PositiveFloat = 5
    """Seconds to wait for a worker to take up an answer, cancel or escalate before replying that it is queued."""
    max_cancel_wait: PositiveFloat = 15
    """Seconds that CancelTask waits for the agent to unwind before it returns the task with `cancelRequested`."""
    max_history_events: PositiveInt = 45_000
    max_history_bytes: PositiveInt = 40_000_000
    max_long_polls: PositiveInt = 400
    max_hops: PositiveInt = 8

    callers: Callers = Field(default_factory=dict)
    oidc: Oidc | None = None
    access: Access = Field(default_factory=Access)
    remotes: dict[str, Remote] = Field(default_factory=dict)
    proxies: dict[str, Proxy] = Field(default_factory=dict)
    workflows: dict[str, AdoptedWorkflow] = Field(default_factory=dict)
    executors: dict[str, AdoptedExecutor] = Field(default_factory=dict)
    push: Push = Field(default_factory=Push)
    limits: Limits = Field(default_factory=Limits)
    cards: Cards = Field(default_factory=Cards)
    grpc: Grpc = Field(default_factory=Grpc)
    blob_store: BlobStore | None = None

    @model_validator(mode="after")
    def _check_remote_names(self) -> "Settings":
        by_name(self.remotes, self.proxies)
        return self

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None) -> "Settings":
        """The TOML file, if one is given, overridden by `A2A_TEMPORAL_*` environment variables."""
        from .loading import load_settings  # It imports this module.

        return load_settings(path)
