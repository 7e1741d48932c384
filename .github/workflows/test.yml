name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

env:
  # Lints and the compiler's messages that tests expect change between versions.
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        # `cross` has the oldest Rust that Umbel supports.
        script: [run, cross, packages, wheel, deny advisories]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      STAND_IN_ARCHITECTURES: 75 newest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: mamba-org/setup-micromamba@v2
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.script }}
      - if: matrix.script == 'cross'
        run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends wine wine64
      - run: .ci/${{ matrix.script }}
        shell: bash -el {0}
      # This builds each packed crate alone, with no features from its siblings.
      - if: matrix.script == 'packages'
        run: cargo package --workspace --locked --target-dir "$RUNNER_TEMP/alone"

  native:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-15, device: metal }
          - { os: windows-2025, device: dx12 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      UMBEL_TEST_WGPU: 1
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install ${{ env.RUSTUP_TOOLCHAIN }} --profile minimal
      - uses: Swatinem/rust-cache@v2
      # Without DXC, DirectX 12 has no warps, and no 64-bit integers of its own.
      - if: matrix.device == 'dx12'
        shell: pwsh
        run: |
          $sdk = Get-ChildItem "${env:ProgramFiles(x86)}\Windows Kits\10\bin\*\x64\dxcompiler.dll" | Select-Object -Last 1
          $sdk.DirectoryName >> $env:GITHUB_PATH
      - run: cargo run --package umbel-cli -- devices
      - run: cargo run --package umbel-cli -- check --device ${{ matrix.device }}
      - run: cargo test --package umbel-wgpu
