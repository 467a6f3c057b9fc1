name: Release

# A tag publishes. A run by hand only builds.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # Its glibc decides where the binaries run.
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: apt-get update && apt-get install --yes --no-install-recommends gfortran python3-venv
      - run: packaging/release build/release
        env:
          TAG: ${{ github.ref_type == 'tag' && github.ref_name || '' }}
      - if: matrix.runner == 'ubuntu-24.04'
        run: make dist-sources && mv build/dist/*-sources.tar.gz build/release
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: build/release

  github:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum -- skein* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --title "Skein MPI ${GITHUB_REF_NAME#v}" --notes "See CHANGELOG.md." ./*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}

  # Set the repository's variable once PyPI trusts this workflow as the publisher of skein-mpi.
  pypi:
    if: github.ref_type == 'tag' && vars.PUBLISH_TO_PYPI == 'true'
    needs: build
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: mkdir dist && mv ./*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1
