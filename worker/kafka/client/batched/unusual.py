"""How the batch reader's parts give up."""


class Unusual(Exception):
    """Something that the batch reader leaves to confluent-kafka's consumer."""
