# A tag publishes. A run by hand does all but that. See docs/releasing.md.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    uses: ./.github/workflows/test.yml

  source:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      RUSTUP_TOOLCHAIN: 1.95.0
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Compare the tag, the version and the changelog
        run: |
          version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
          grep -Fx "## $version" CHANGELOG.md
          [ "$GITHUB_EVENT_NAME" != push ] || [ "$GITHUB_REF_NAME" = "v$version" ]
      - run: .ci/notices
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v6
        with:
          name: python-source
          path: dist/*
          if-no-files-found: error

  # Each is built from the source distribution, which has the notices.
  wheel:
    needs: source
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, rust: 1.95.0 }
          # The first toolchain for macOS that has LLVM as a shared library.
          - { os: macos-15, rust: 1.98.0 }
          # No toolchain for MSVC has. The build takes LLVM-C.dll from LLVM's own installer, which the runner has run.
          - { os: windows-2025, rust: 1.95.0 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - uses: actions/download-artifact@v7
        with:
          name: python-source
      - run: mkdir source && tar -xf umbel-*.tar.gz -C source --strip-components 1
      - uses: PyO3/maturin-action@v1
        with:
          working-directory: source
          rust-toolchain: ${{ matrix.rust }}
          manylinux: "2_28"
          args: --release --out dist
      - name: Use the wheel
        env:
          UMBEL_DEVICE: cpu
        run: |
          python -m pip install source/dist/*.whl
          python source/.ci/installed.py source/README.md notices
          python -m umbel check --device cpu
      - name: Refuse an LLVM that needs Homebrew
        if: runner.os == 'macOS'
        run: |
          unzip -q source/dist/*.whl 'umbel/_llvm/*'
          otool -L umbel/_llvm/*.dylib >needed
          if grep -E '/opt/|/usr/local/' needed; then exit 1; fi
      - uses: actions/upload-artifact@v6
        with:
          name: python-${{ matrix.os }}
          path: source/dist/*.whl
          if-no-files-found: error

  crates-io:
    if: github.event_name == 'push'
    needs: [test, wheel]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    environment: release
    env:
      RUSTUP_TOOLCHAIN: 1.95.0
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      # The tests have built each packed crate. Not doing so again keeps the token from build scripts.
      - run: cargo publish --workspace --locked --no-verify
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}

  pypi:
    if: github.event_name == 'push'
    needs: [test, wheel]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: python-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
