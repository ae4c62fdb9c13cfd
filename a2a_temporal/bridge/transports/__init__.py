"""JSON-RPC, HTTP+JSON, gRPC and server-sent events: bytes in, operations out."""
