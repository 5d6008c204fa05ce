"""Targets, and the back ends that have them. This is the one place that lists the back ends."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypedDict

from difftest.model.route import Language, Route

BACKENDS = ("nvptx", "amdgpu")
"""The folders of `difftest/backends/`. The first is the default."""


class Target(Protocol):
    """An architecture, and a version of it: that of PTX, or a wave size. `str` gives its id."""

    @property
    def arch(self) -> Hashable: ...

    @property
    def version(self) -> int: ...

    @property
    def lanes(self) -> int:
        """How many threads run in step."""

    @property
    def features(self) -> str:
        """What LLVM's tools need to be told besides the architecture."""

    @property
    def is_modelled(self) -> bool:
        """If not, all that is known of it is its name, and no family's case can have it."""

    def version_on(self, arch: Any) -> int | None:
        """The version to keep if only the architecture is changed."""

    def __hash__(self) -> int: ...

    def exists_in(self, llvm: int) -> bool:
        """Whether that release of LLVM knows it."""

    def distance(self, other: Any) -> tuple[int, ...]:
        """A sort key: how unlike it is to another target of its back end."""

    @staticmethod
    def parse(text: str) -> Target:
        """Read an id such as "sm_100a+ptx86", or an architecture alone for its default version."""
        return Backend.for_arch(text).target_type.parse(text)

    @staticmethod
    def of(arch: Any, version: int | None = None, /) -> Target:
        """The pair, if it exists."""
        return Backend.for_arch(str(arch)).target_type.of(arch, version)


class TargetFlags(TypedDict):
    """TARGET, as the command line gives it."""

    ptx: str | None
    gpu_arch: str | None
    aa: bool
    wave: str | None


class TargetFilter(NamedTuple):
    """A target, or half of one."""

    arch: Any
    version: int | None
    only_specific: bool = False
    """Whether to keep only the architectures that have features of their own."""

    @staticmethod
    def of(flags: TargetFlags, default_arch: str | None = None) -> TargetFilter:
        arch = default_arch if flags["gpu_arch"] is None else flags["gpu_arch"]
        return _backend_for(arch, flags).filter(arch, flags)

    def target(self, like: Target | None = None) -> Target:
        """The one with this architecture. The other half follows `like`, or is the default."""
        inherited = like.version_on(self.arch) if like else None
        return Target.of(self.arch, self.version or inherited)


class Backend(ABC):
    """What the model and the toolchain need to know of a back end.

    Higher layers each declare a `Part`, which the back end's folder implements.
    """

    name: str
    manual: str
    """What its families cite."""
    triple: str
    triple_prefixes: tuple[str, ...]
    intrinsic_prefix: str
    dialect: str
    """The name of the MLIR dialect that has its intrinsics as ops."""
    arch_prefix: str
    targets: Sequence[Target]
    """All of them, simplest first."""
    target_type: type[Target]
    target_flags: Collection[str]
    """Those of `TargetFlags` that are its own."""
    default_arch: str
    default_family: str
    """These two are what `gen` takes if it is not told."""
    languages: Sequence[Language]
    """Those in which its cases can enter. The last is its assembly."""
    c_suffix: str
    """That of the dialect of C in which its builtins are called."""
    c_options: Sequence[str]
    """What `clang -cc1` must be told of that dialect, besides its name."""
    builtin_prefixes: tuple[str, ...]
    dialects: Sequence[str]
    """Its own in MLIR."""
    options: Collection[str]
    """The options of a case id that are its own."""
    assembler: str
    has_vendor_assembler: bool
    """If so, the assembler is independent of LLVM, and a compiler may side with it."""
    harmless_machine_code: Collection[str] = ()
    """What the machine verifier says of code that the back end prints correctly all the same."""

    @staticmethod
    def of(target: Target) -> Backend:
        return _by_target_type()[type(target)]

    @staticmethod
    def for_arch(text: str) -> Backend:
        return next(
            (x for x in backends() if text.lower().startswith(x.arch_prefix)), backends()[0]
        )

    @staticmethod
    def for_flags(flags: TargetFlags) -> Backend | None:
        """The back end that half a target points to."""
        given = {name for name, value in flags.items() if value not in (None, False)}
        return next((x for x in reversed(backends()) if given & {*x.target_flags}), None)

    @staticmethod
    def for_triple(triple: str) -> Backend | None:
        return next((x for x in backends() if triple.startswith(x.triple_prefixes)), None)

    @staticmethod
    def for_intrinsic(name: str) -> Backend:
        return next(x for x in backends() if name.startswith(x.intrinsic_prefix))

    @staticmethod
    def for_builtin(name: str) -> Backend | None:
        return next((x for x in backends() if name.startswith(x.builtin_prefixes)), None)

    def suffix(self, language: Language) -> str:
        return self.c_suffix if language is Language.CLANG else language.suffix

    def clang_options(self, target: Target | None) -> list[str]:
        """Those of `clang -cc1`."""
        options = [*self.c_options, "-triple", self.triple]
        if target:
            features = ["-target-feature", target.features] if target.features else []
            options += ["-target-cpu", str(target.arch), *features]
        return options

    @abstractmethod
    def driver_options(self, target: Any) -> list[str]:
        """Those of `clang` for a user's file, on a machine without the vendor's libraries."""

    @abstractmethod
    def mlir_passes(self, target: Any) -> list[str]:
        """Those that take its dialects and `gpu` to what can be translated."""

    def is_known_to_clang(self, target: Any, llvm: int) -> bool:
        """Whether that release of clang knows the target, if its llc does."""
        return True

    @property
    def assembly(self) -> Language:
        return self.languages[-1]

    @abstractmethod
    def filter(self, arch: str | None, flags: TargetFlags) -> TargetFilter: ...

    @abstractmethod
    def select(self, filter: TargetFilter) -> Sequence[Target]: ...

    @abstractmethod
    def without_model(self, arch: str, version: str | None = None) -> Sequence[Target]:
        """The targets that an architecture may have, if it is well named and has no model."""

    @abstractmethod
    def stand_ins(self, target: Any) -> Sequence[Target]:
        """The modelled targets that are most like it. It can be run only where they all agree."""

    @abstractmethod
    def is_new(self, target: Any) -> bool:
        """Whether one without a model is a real processor, and not older than all that have one."""

    def matches(self, pattern: str, target: Any) -> bool:
        """Whether a pattern of targets, as in `pattern.py`, holds this one."""
        return fnmatchcase(str(target), pattern)

    def frontier(self, needs: Sequence[Any]) -> Collection[Target]:
        """The targets that are one step away from the other verdict on an op with these needs."""
        return ()

    @abstractmethod
    def flags_for(self, target: Any) -> list[str]:
        """The target as options of difftest's."""

    @abstractmethod
    def target_for(self, cpu: str, features: str) -> Target | None:
        """The one whose code llc writes for -mcpu and -mattr, or one that runs that code."""

    @abstractmethod
    def llc_options(self, route: Route, llvm: int) -> list[str]:
        """Those that take llc along `route`, besides the target, the level and the file type."""

    @abstractmethod
    def is_listed(self, target: Any, names: Collection[str], llvm: int) -> bool:
        """Whether an llc has the target, if it lists these names for -mcpu=help."""

    @abstractmethod
    def split_module(self, text: str) -> tuple[str, dict[str, str]]:
        """What a file of assembly has outside its functions, and those by name."""

    @abstractmethod
    def other_target(self, text: str, target: Any) -> str | None:
        """What a file of assembly says that it is for, unless that is `target`."""

    def may_retarget(self, asked: Any, written: str, llvm: int) -> bool:
        """Whether this release is known to write for `written`, if it lacks the target asked."""
        return False

    @abstractmethod
    def first_unreachable(self, function: str) -> str | None:
        """An instruction that follows a return or a jump, with no label between."""

    def first_hazard(self, function: str, target: Any) -> str | None:
        """What is wrong, if an instruction comes sooner after another than the hardware allows."""
        return None

    @property
    def folder(self) -> str:
        """The name of its package, of its golden tests, and of the group of its families."""
        return self.name.lower()

    def load(self, file: str) -> ModuleType:
        """A file of its folder. Few commands need them all, so each is imported on first use."""
        return import_module(f"difftest.backends.{self.folder}.{file}")

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__

    def __reduce__(self) -> str:
        """There is one of each, also in a worker."""
        return self.name


class Part:
    """An interface that each back end implements, in a file of the same name as the interface's."""

    backend: ClassVar[Backend]

    @classmethod
    @cache
    def of(cls, backend: Backend) -> type[Self]:
        file = backend.load(cls.__module__.rpartition(".")[2])
        [own] = (x for x in cls.__subclasses__() if x.__module__ == file.__name__)
        return own


@cache
def backends() -> tuple[Backend, ...]:
    files = {name: import_module(f"difftest.backends.{name}.backend") for name in BACKENDS}
    return tuple(getattr(file, name.upper()) for name, file in files.items())


@cache
def _by_target_type() -> dict[type, Backend]:
    return {backend.target_type: backend for backend in backends()}


@cache
def all_targets() -> dict[Target, int]:
    """Every target with its rank, simplest first."""
    targets = (target for backend in backends() for target in backend.targets)
    return {target: rank for rank, target in enumerate(targets)}


def rank(target: Target) -> int:
    return all_targets()[target] if target.is_modelled else len(all_targets()) + target.version


def select_targets(flags: TargetFlags) -> Sequence[Target]:
    """With no flag at all, those of every back end."""
    if flags["gpu_arch"] is None and not Backend.for_flags(flags):
        return [*all_targets()]
    return _backend_for(flags["gpu_arch"], flags).select(TargetFilter.of(flags))


def select_any_targets(flags: TargetFlags) -> Sequence[Target]:
    """The same, but --gpu-arch need not have a model. Only a toolchain can say if it exists."""
    arch, backend = flags["gpu_arch"] or "", _backend_for(flags["gpu_arch"], flags)
    is_plain = not flags["aa"] and Backend.for_flags(flags) in (backend, None)
    found = is_plain and backend.without_model(arch, flags["ptx"] or flags.get("wave"))
    return found or select_targets(flags)


def parse_any_target(text: str) -> Target:
    """Read an id, whose architecture need not have a model."""
    match = re.fullmatch(r"([^+]+)\+[a-z]+([0-9]{1,3})", text)
    found = match and Backend.for_arch(text).without_model(match[1], match[2])
    return found[0] if found and str(found[0]) == text else Target.parse(text)


def _backend_for(arch: str | None, flags: TargetFlags) -> Backend:
    return (Backend.for_flags(flags) if arch is None else Backend.for_arch(arch)) or backends()[0]


def by_distance(origin: Target) -> list[Target]:
    """Every target of its back end, those most like `origin` first."""
    return sorted(Backend.of(origin).targets, key=origin.distance)
