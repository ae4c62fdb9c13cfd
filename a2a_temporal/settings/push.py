"""Webhook delivery."""

from pydantic import Field

from .section import Section


class Push(Section):
    allow_hosts: list[str] = Field(default_factory=list)
