"""Spares each test's workers a check that an earlier test's have passed."""

from temporalio.plugin import SimplePlugin
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

_checked = set()


class _Runner(SandboxedWorkflowRunner):
    """A new worker imports each of its workflows in a sandbox, as a trial. This does so once for each class.

    Every run still gets a sandbox of its own.
    """

    def prepare_workflow(self, defn):
        if defn.cls not in _checked:
            super().prepare_workflow(defn)
            _checked.add(defn.cls)


def _checking_once(runner):
    return _Runner(runner.restrictions) if type(runner) is SandboxedWorkflowRunner else runner


CHECK_ONCE = SimplePlugin("check-once", workflow_runner=_checking_once)
