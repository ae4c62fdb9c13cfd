"""What a task takes with it over continue-as-new. Earlier runs expire, so this is all of it."""

from typing import Literal

from pydantic import Field

from ..journal.fold import Task
from ..journal.model import Record
from ..protocol.parts import Message
from .signals import Input


class Carried(Record):
    version: Literal[1]
    task: Task
    unread: list[Message] = Field(default_factory=list)
    held: list[Input] = Field(default_factory=list)
    """Messages that had no verdict yet."""
