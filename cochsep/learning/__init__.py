"""The one trainer of networks, its optimiser and its voices."""
