name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: Tests, with Kafka from testcontainers
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      TWOSTACK_TEST_KAFKA: docker
      TWOSTACK_REQUIRE_TOOLS: "1"
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - name: Install the programs that the deployment tests run
        run: |
          sudo apt-get update
          sudo apt-get install --yes prometheus kcat
          GOBIN="$RUNNER_TEMP/bin" go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
      - run: make lint
      - run: make test
      # Without it, the tests would also pass on a build that fell back to interpreted code.
      - run: .ci/check-install wheel
      - run: make test-interpreted
      - run: make test-sanitized

  compose:
    name: Smoke test of the compose stack
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - run: docker compose up --build --wait --wait-timeout 300
      - run: python3 .github/smoke.py --workers 2
      - run: docker compose up --wait --wait-timeout 300 --no-recreate --scale worker=4
      - run: python3 .github/smoke.py --workers 4
      - if: failure()
        run: docker compose logs --tail 200
      - if: always()
        run: docker compose down --volumes
