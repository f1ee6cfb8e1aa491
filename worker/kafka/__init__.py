"""All use of Kafka. Imports point one way: run, admin, restore, client."""
