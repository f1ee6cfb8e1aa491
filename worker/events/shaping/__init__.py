"""From a decoded record to the events that windows see."""
