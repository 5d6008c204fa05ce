"""`pytest --difftest=COMMAND`: the shards of a command as tests, for pytest-xdist to spread.

pytest imports this in every project that has difftest installed, so it only declares options.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("difftest", "testing LLVM's GPU intrinsics")
    group.addoption(
        "--difftest",
        action="append",
        metavar="COMMAND",
        help="Run this difftest command in shards, such as 'check --llvm 22'. May be repeated.",
    )
    group.addoption(
        "--difftest-shards",
        type=int,
        default=8,
        metavar="N",
        help="How many tests to make of each command (default: 8).",
    )
    group.addoption(
        "--difftest-out",
        default="difftest-out",
        metavar="DIR",
        help="Where the merged result and the reproducers go (default: difftest-out).",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("difftest"):
        from difftest.pytest_plugin.gathering import Gatherer
        from difftest.pytest_plugin.shards import Sharder

        config.pluginmanager.register(sharder := Sharder(config))
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(Gatherer(config, sharder))
