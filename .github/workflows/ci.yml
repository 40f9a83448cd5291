name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  OPGATE_PRESET: ci

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        command: [test, lint, docs, sanitize --full]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/ccache
          key: ccache-${{ matrix.command }}-${{ github.sha }}
          restore-keys: ccache-${{ matrix.command }}-
      - run: ./dev ${{ matrix.command }}

  package:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: ./dev package
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: |
            build/channel/linux-64/*.conda
            build/wheels/*.whl
