"""Setting up, inspecting and resetting what a pipeline has on the brokers."""
