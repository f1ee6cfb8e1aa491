import contextlib

import pytest

from tests.support.deployment import Deployment


@pytest.fixture
def deploy_on(tmp_path):
    """`deploy_on(broker, ...)` gives a Deployment. A test that fails shows its workers' logs."""
    deployments = []
    with contextlib.ExitStack() as stack:

        def deploy(broker, **options):
            deployments.append(stack.enter_context(Deployment(broker, tmp_path, **options)))
            deployments[-1].forked = True
            return deployments[-1]

        yield deploy
    for worker in dict.fromkeys(worker for each in deployments for worker in each.workers):
        print(f"--- worker {worker.process.pid}\n{worker.log()[-6000:]}")


@pytest.fixture
def deploy(broker, unwanted, deploy_on):
    def deploy(**options):
        job = deploy_on(broker, **options)
        unwanted.append(job.name)
        return job

    return deploy


@pytest.fixture(params=[False, True], ids=["local", "regrouped"])
def regroups(request):
    return request.param
