# Sweep and fuzz LLVM every night, in shards, and fail only on what the baseline does not have.
# docs/findings.md says how to point it at a build of your own.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      llvm:
        description: The release of LLVM
        default: "21"
      time:
        description: How long each shard fuzzes
        default: 1h

permissions:
  contents: read

concurrency:
  group: nightly

env:
  LLVM: ${{ inputs.llvm || '21' }}
  FUZZ_TIME: ${{ inputs.time || '1h' }}
  BASELINE: .github/baseline.toml

jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 350
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install '.[compilers]'
      - run: difftest toolchain install "llvm@$LLVM"
      # Last night's reproducers are run first, and a shard that was cut short keeps its findings.
      - uses: actions/cache/restore@v5
        with:
          path: out/fuzz-${{ matrix.shard }}
          key: fuzz-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: fuzz-${{ matrix.shard }}-
      # Status 1 means new findings. The report fails on those, once for all shards.
      - name: Check and fuzz
        env:
          NUMBER: ${{ matrix.shard }}
        run: |
          options=(--llvm "$LLVM" --shard "$SHARD" --baseline "$BASELINE")
          difftest check "${options[@]}" --out "out/check-$NUMBER" || [ $? = 1 ]
          difftest fuzz "${options[@]}" --out "out/fuzz-$NUMBER" --time "$FUZZ_TIME" || [ $? = 1 ]
      - if: always()
        uses: actions/cache/save@v5
        with:
          path: out/fuzz-${{ matrix.shard }}
          key: fuzz-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: shard-${{ matrix.shard }}
          path: out
          overwrite: true

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install .
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: out
          merge-multiple: true
      - name: Merge the shards
        shell: bash
        run: |
          difftest report out/* --baseline "$BASELINE" --html report/index.html \
            --junit report/junit.xml --json report/result.json --markdown report/issues
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: report
          path: report
          overwrite: true
