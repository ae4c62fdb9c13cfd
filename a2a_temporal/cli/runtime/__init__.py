"""What the commands that run a worker or a bridge share: loading, connecting, serving and stopping."""
