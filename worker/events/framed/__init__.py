"""Records framed for Schema Registry. Their libraries are install extras, imported on use."""
