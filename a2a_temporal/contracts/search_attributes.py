"""The three search attributes of a task."""

from typing import Any

from temporalio.common import SearchAttributeKey

from ..journal.fold import Task
from ..journal.search import keywords

STATE = SearchAttributeKey.for_keyword("A2AState")
UPDATED = SearchAttributeKey.for_datetime("A2AUpdated")
KEYWORDS = SearchAttributeKey.for_keyword_list("A2AKeywords")


def search_attributes(task: Task) -> dict[SearchAttributeKey[Any], Any]:
    return {STATE: task.state.value, UPDATED: task.updated, KEYWORDS: keywords(task)}
