# ruff: noqa: F401
from tests.support.fixtures.adopted import queue
from tests.support.fixtures.proxy import remote
from tests.support.fixtures.remotes import site
