from tests.kafka.conftest import deploy, deploy_on, regroups  # noqa: F401
