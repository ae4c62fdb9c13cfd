"""The agents that settings describe: proxies, and adopted workflows and executors."""
