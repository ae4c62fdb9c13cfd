"""A2A's three bindings (JSON-RPC, HTTP+JSON, gRPC) and Nexus. What depends on a request's encoding belongs here.

An A2A binding identifies the caller and builds an `OperationCall`. That reads the parameters (`params`) and calls
the agent's handler. The binding then encodes the result, the stream (`sse`) or the refusal (`refusals`).
"""
