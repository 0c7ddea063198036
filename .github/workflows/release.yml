name: Release

# A tag drafts a release. A run by hand only leaves the files as artifacts.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  build:
    strategy:
      matrix:
        include:
          - { machine: x86_64, runner: ubuntu-24.04 }
          - { machine: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Gather the licences of what is built in
        run: |
          cargo install --locked --features cli cargo-about@0.9.3
          .github/notices/write.sh
      # Actions cannot run on so old a glibc, so only this step is in the container.
      - name: Build on glibc 2.17
        run: |
          docker run --rm --volume "$PWD:/work" --volume "$(rustc --print sysroot):/rust:ro" \
            "quay.io/pypa/manylinux2014_${{ matrix.machine }}" sh -c \
            'PATH=/rust/bin:/opt/python/cp312-cp312/bin:$PATH /work/.github/build-release.sh manylinux2014'
      - name: Try what was built
        run: |
          tar -xf target/dist/*.tar.gz --strip-components 1 -C "$RUNNER_TEMP"
          cd "$RUNNER_TEMP"
          grep -q uPlot share/doc/vramkit/LICENSE-THIRD-PARTY
          bin/vramkit replay
          read -ra flags < <(PKG_CONFIG_PATH=lib/pkgconfig pkg-config --cflags --libs vramkit)
          cc "$GITHUB_WORKSPACE/crates/capi/examples/timings.c" "${flags[@]}"
          LD_LIBRARY_PATH=lib ./a.out
          python3 -m venv python
          python/bin/pip install "$GITHUB_WORKSPACE"/target/dist/*.whl
          grep -q uPlot python/lib/*/site-packages/vramkit-*/licenses/LICENSE-THIRD-PARTY
          python/bin/vramkit replay
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.machine }}
          path: target/dist

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Check that the tag names the version
        run: ls "vramkit-${GITHUB_REF_NAME#v}-x86_64-linux.tar.gz"
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "" vramkit-*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
