"""Turns the agents that settings describe into `AgentDefinition`s: proxies, and adopted workflows and executors."""
