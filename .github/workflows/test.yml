name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        script: [test, cross, wheel]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      STAND_IN_ARCHITECTURES: 75 newest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.script }}
      - if: matrix.script == 'cross'
        run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends wine wine64
      - run: .ci/${{ matrix.script }}
        shell: bash -el {0}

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
      - uses: actions/checkout@v4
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
