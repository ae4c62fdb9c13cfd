# ruff: noqa: F401
from tests.support.fixtures.remotes import configured, connect, dead_url, other_site, site
