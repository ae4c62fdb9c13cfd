import functools

from a2a_temporal.workflows.api.agent import definition_of
from a2a_temporal.workflows.api.usage import mentions
from tests.contract.agents import Echo
from tests.support.agents import contexts
from tests.support.agents.contexts import Forgetful, Notebook


class Helper:
    @property
    def past(self):
        return lambda task: task.earlier_tasks()


HELPER = Helper()


def logged(method):
    return functools.wraps(method)(lambda *arguments: method(*arguments))


class ThroughModule:
    def run(self):
        return contexts.recalled(1)


class ThroughInstance:
    def run(self):
        return HELPER.past


class Decorated:
    @logged
    def run(self):
        return ThroughModule()


class Inherits(Decorated):
    pass


class LazyClient:
    def __getattribute__(self, name):
        raise RuntimeError("No API key is set.")


CLIENT = LazyClient()


class StartsChild:
    def run(self):
        return Notebook.run, CLIENT


def test_a_call_is_found_through_the_code_that_an_agent_names_and_not_in_its_neighbours():
    found = [ThroughModule, ThroughInstance, Decorated, Inherits]
    assert [each for each in (*found, StartsChild) if mentions(each, "earlier_tasks")] == found
    assert [definition_of(each).keeps_contexts for each in (Echo, Forgetful, Notebook)] == [False, False, True]
