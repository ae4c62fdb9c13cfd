"""The three bindings: JSON-RPC, HTTP+JSON and gRPC. Whatever depends on how a request is encoded belongs here.

A binding identifies the caller and builds an `OperationCall`. That reads the parameters (`params`) and calls the
agent's handler. The binding then encodes the result, the stream (`sse`) or the refusal (`refusals`).
"""
