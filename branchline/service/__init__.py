"""What the orchestrator and a node both need to be a service: HTTP, gRPC and a process's life."""
