name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", command: .ci/run}
          - {python: "3.13", command: make test}
          - {python: "3.10", command: make oldest}
          - {python: "3.11", command: make installs}
          - {python: "3.11", command: make combinations}
          - {python: "3.11", command: make sb3-tests}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # make installs clones the repository
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: constraints.txt
      - run: ${{ matrix.command }}
