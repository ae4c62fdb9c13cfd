"""How the tests' Temporal servers are set up."""

# As a production cluster behaves.
VISIBILITY_LIMIT = {"frontend.namespaceRPS.visibility": 10}
VISIBILITY_LAG = {"history.visibilityProcessorMaxPollRPS": 1}

# Every test has task queues of its own, and the server would load four partitions of each.
ONE_PARTITION = {"matching.numTaskqueueReadPartitions": 1, "matching.numTaskqueueWritePartitions": 1}

# Go's runtime reads these. With several servers on the same cores, more threads only spin.
FRUGAL_GO = {"GOMAXPROCS": "1", "GOGC": "400"}

# Otherwise deleting a history waits up to a minute for the server's next checkpoint.
PROMPT_DELETION = {"history.transferProcessorEnsureCloseBeforeDelete": False}
