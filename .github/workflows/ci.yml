name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  TENREC_NO_HEX: "0"
  TENREC_REQUIRE_NX: "1"

jobs:
  test:
    name: ${{ matrix.os }}, Nx ${{ matrix.versions.nx }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
        versions:
          - { nx: "0.12.1", elixir: "1.18", otp: "27" }
          - { nx: ">= 0.13.1", elixir: "1.19", otp: "28" }
    env:
      TENREC_NX_VERSION: ${{ matrix.versions.nx }}
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
      - uses: Swatinem/rust-cache@v2
      - uses: erlef/setup-beam@v1
        with:
          elixir-version: ${{ matrix.versions.elixir }}
          otp-version: ${{ matrix.versions.otp }}
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/bumblebee
            ~/Library/Caches/bumblebee
          key: models-${{ runner.os }}-${{ hashFiles('test/fixtures/*.json') }}
      - run: bin/test

  checks:
    name: Linters, Dialyzer and installs
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
        with:
          components: clippy, rustfmt
      - uses: Swatinem/rust-cache@v2
      - uses: erlef/setup-beam@v1
        with:
          elixir-version: "1.19"
          otp-version: "28"
      - run: .ci/run
      - run: bin/check-install
