"""The shipped networks and their training."""
