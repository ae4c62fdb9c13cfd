"""Dynamic config that makes the development server behave as a production cluster does."""

VISIBILITY_LIMIT = {"frontend.namespaceRPS.visibility": 10}
VISIBILITY_LAG = {"history.visibilityProcessorMaxPollRPS": 1}
