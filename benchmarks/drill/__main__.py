"""Runs the drill. Exits 1 if a promise was broken."""

import argparse
import asyncio
import logging
import sys
import traceback
from pathlib import Path

from .checks import PROMISES
from .run import Plan, drill

parser = argparse.ArgumentParser(prog="scripts/drill", description=__doc__)
parser.add_argument("--seed", type=int, default=Plan.seed)
parser.add_argument("--tasks", type=int, default=Plan.tasks)
parser.add_argument("--kills", type=int, default=Plan.kills, help="SIGKILLs and SIGTERMs, one about every 4 s")
parser.add_argument("--temporal-restarts", type=int, default=Plan.temporal_restarts)
parser.add_argument("--freezes", type=int, default=Plan.freezes, help="SIGSTOPs, of workers and bridges in turn")
parser.add_argument("--freeze-seconds", type=float, default=Plan.freeze_seconds, help="raise it on a slow machine")
parser.add_argument("--temporal", metavar="HOST:PORT", help="a running Temporal, with no TLS and a namespace `default`")
parser.add_argument("--restart-command", metavar="COMMAND", help="kills that Temporal and starts it again")
parser.add_argument("--stock", action="store_true", help="drill the stock a2a-sdk instead")
parser.add_argument("--no-dedupe", dest="dedupe", action="store_false", help="shows that the checks can fail")
parser.add_argument("--no-fence", dest="fence", action="store_false", help="the same: workers never check their lease")
parser.add_argument("--no-upgrade", dest="upgrade", action="store_false", help="run this checkout from the start")
parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder in which to leave the logs and databases")
options = vars(parser.parse_args())
if options["restart_command"] and not options["temporal"]:
    parser.error("--restart-command needs --temporal")
folder = options.pop("keep")

logging.disable(logging.ERROR)  # The remote reports every connection that the drill cuts.
verdict = asyncio.run(drill(Plan(**options), folder and folder.resolve()))
totals = {"Troubles": verdict.troubles, "Tasks": verdict.outcomes, "Votes": verdict.votes, "Delivered": verdict.reached}
for title, counts in totals.items():
    print(f"{title}: " + ", ".join(f"{count} {what}" for what, count in counts.most_common()))
for promise, jobs in verdict.faults.items():
    print(f"{len(jobs):5}  {PROMISES[promise]}", *jobs[:3], sep="  ")
for crash in verdict.crashes:
    traceback.print_exception(crash)
sys.exit(any(verdict.faults.values()) or bool(verdict.crashes))
