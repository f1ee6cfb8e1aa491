from tests.events.conftest import registry  # noqa: F401
