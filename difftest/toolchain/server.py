"""A process that keeps LLVM loaded and compiles one module after another. See `resident.py`.

LLVM refuses a case by calling abort(), which costs llc a process. Here the handler of SIGABRT
reports the refusal, starts a new thread to serve, and parks the old one for good. That leaks
what the old thread held, so the client replaces the process now and then.

Each such process is forked from one that has only loaded LLVM, so replacing it costs little.

This file runs as a script, and imports nothing of difftest, so that it starts quickly.
"""

import ctypes
import os
import re
import resource
import signal
import socket
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from functools import cache
from itertools import product
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn

EMBEDDED = "embedded"
ABI_FLAG = "-target-abi="
BITCODE = b"BC\xc0\xde"
BROKEN = "Broken module found"
_EMBEDDED_PASSES = {
    **{x: x for x in ("sroa", "sccp", "ipsccp", "reassociate", "lcssa", "internalize")},
    **{
        x.replace("_", "-"): x
        for x in ("jump_threading", "aggressive_instcombine", "lower_atomic", "lower_switch")
    },
    **{f"loop-{x}": f"loop_{x}" for x in ("deletion", "rotate", "simplify", "unroll")},
    "adce": "aggressive_dce",
    "always-inline": "always_inliner",
    "argpromotion": "argument_promotion",
    "dce": "dead_code_elimination",
    "deadargelim": "dead_arg_elimination",
    "dse": "dead_store_elimination",
    "function-attrs": "post_order_function_attributes",
    "globaldce": "global_dead_code_eliminate",
    "globalopt": "global_opt",
    "instcombine": "instruction_combine",
    "loop-reduce": "loop_strength_reduce",
    "memcpyopt": "mem_copy_opt",
    "newgvn": "new_gvn",
    "reg2mem": "register_to_memory",
    "simplifycfg": "simplify_cfg",
    "sink": "sinking",
    "tailcallelim": "tail_call_elimination",
}
"""llvmlite cannot parse a pipeline. It has a method for each of these passes."""


class Job(NamedTuple):
    ir: str
    triple: str
    cpu: str
    features: str
    opt: int
    passes: str = ""
    """A pipeline of opt's, which runs first."""
    is_object: bool = False
    stays_ir: bool = False
    """Whether to stop before code generation, and answer with the IR. It then needs no triple."""
    options: tuple[str, ...] = ()
    """LLVM's own, besides those of the process. They hold for as long as a server lives."""


class InvalidModuleError(Exception):
    """The parser or the verifier refused the module."""


def _source(job: Job, layout: str) -> bytes:
    """Alignments depend on the data layout, so it is set before parsing, as llc does."""
    text = job.ir.encode(errors="surrogateescape")
    if not job.triple or text.startswith(BITCODE):
        return text
    head = f'target datalayout = "{layout}" target triple = "{job.triple}"\n'.encode()
    return head + re.sub(rb'(?m)^[ \t]*target\s+(datalayout|triple)\s*=\s*".*?"', b"", text)


def _in_source(message: str, job: Job) -> str:
    """With the number that the line has without that of the data layout."""
    return re.sub(
        r"(<\w+>):(\d+)", lambda x: f"{x[1]}:{int(x[2]) - bool(job.triple)}", message, count=1
    )


class SharedLibrary:
    """A libLLVM, through its C API."""

    def __init__(self, path: str, backends: list[str], flags: list[str], abi: str) -> None:
        self.library = ctypes.CDLL(path)
        self.abi = abi
        self.set_options(flags)
        parts = ("TargetInfo", "Target", "TargetMC", "AsmPrinter")
        for backend, part in product(backends, parts):
            with suppress(AttributeError):  # The build may lack a back end.
                self.call(f"Initialize{backend}{part}")
        self.machine = cache(self._machine)
        self.handler = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)(self._diagnose)

    def set_options(self, flags: Sequence[str]) -> None:
        argv = (c_char_p * (1 + len(flags)))(b"llc", *map(str.encode, flags))
        self.call("ParseCommandLineOptions", len(argv), argv, None)

    def _diagnose(self, diagnostic: int, _context: int) -> None:
        """Like llc's handler, this goes on after an error. The default one ends the process."""
        severity = self.call("GetDiagInfoSeverity", c_void_p(diagnostic), returns=c_int)
        if label := {0: b"error", 1: b"warning"}.get(severity):
            text = self.call("GetDiagInfoDescription", c_void_p(diagnostic), returns=c_char_p)
            os.write(sys.stderr.fileno(), b"%s: %s\n" % (label, text))

    def call(self, name: str, *arguments: object, returns: Any = None) -> Any:
        function = getattr(self.library, f"LLVM{name}")
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    def version(self) -> str:
        parts = c_uint(), c_uint(), c_uint()
        self.call("GetVersion", *map(byref, parts))
        return ".".join(str(part.value) for part in parts)

    def _machine(self, triple: str, cpu: str, features: str, opt: int) -> object:
        target = c_void_p()
        if self.call(
            "GetTargetFromTriple", triple.encode(), byref(target), byref(c_char_p()), returns=c_int
        ):
            raise InvalidModuleError(f"unable to get target for {triple}")
        options = self.call("CreateTargetMachineOptions", returns=c_void_p)
        for name, text in {"CPU": cpu, "Features": features, "ABI": self.abi}.items():
            self.call(f"TargetMachineOptionsSet{name}", options, text.encode())
        self.call("TargetMachineOptionsSetCodeGenOptLevel", options, opt)
        create = "CreateTargetMachineWithOptions"
        return self.call(create, target, triple.encode(), options, returns=c_void_p)

    def compile(self, job: Job) -> bytes:
        machine = job.triple and self.machine(job.triple, job.cpu, job.features, job.opt)
        text = _source(job, self._layout(machine) if machine else "")
        context = self.call("ContextCreate", returns=c_void_p)
        self.call("ContextSetDiagnosticHandler", context, self.handler, None)
        module, output, message = c_void_p(), c_void_p(), c_char_p()

        def step(name: str, *arguments: object) -> None:
            if self.call(name, *arguments, returns=c_int):
                raise InvalidModuleError((message.value or b"").decode(errors="replace"))

        try:
            source = self.call(
                "CreateMemoryBufferWithMemoryRangeCopy",
                *(text, c_size_t(len(text)), b"<stdin>"),
                returns=c_void_p,
            )
            step("ParseIRInContext", context, source, byref(module), byref(message))
            return_status = 2
            step("VerifyModule", module, return_status, byref(message))
            if job.passes:
                self._optimize(module, machine, job.passes)
                if self.call("VerifyModule", module, return_status, byref(message), returns=c_int):
                    raise InvalidModuleError(
                        f"{BROKEN}: {(message.value or b'').decode(errors='replace')}"
                    )
            if job.stays_ir:
                return self._take(self.call("PrintModuleToString", module, returns=c_void_p))
            emit = "TargetMachineEmitToMemoryBuffer"
            step(emit, machine, module, int(job.is_object), byref(message), byref(output))
            start = self.call("GetBufferStart", output, returns=c_void_p)
            code = ctypes.string_at(start, self.call("GetBufferSize", output, returns=c_size_t))
            self.call("DisposeMemoryBuffer", output)
            return code
        finally:
            # Up to LLVM 20, a module's annotations are cached by its address until PTX is printed.
            # So no other module may get that address.
            if not (job.stays_ir and job.passes and "!nvvm.annotations" in job.ir):
                self.call("ContextDispose", context)

    def _layout(self, machine: object) -> str:
        layout = self.call("CreateTargetDataLayout", machine, returns=c_void_p)
        text = self._take(self.call("CopyStringRepOfTargetData", layout, returns=c_void_p))
        self.call("DisposeTargetData", layout)
        return text.decode()

    def _take(self, message: c_void_p) -> bytes:
        text = ctypes.string_at(message)
        self.call("DisposeMessage", message)
        return text

    def _optimize(self, module: object, machine: object, pipeline: str) -> None:
        options = self.call("CreatePassBuilderOptions", returns=c_void_p)
        error = self.call(
            "RunPasses", module, pipeline.encode(), machine, options, returns=c_void_p
        )
        self.call("DisposePassBuilderOptions", options)
        if error:
            message = self.call("GetErrorMessage", error, returns=c_char_p)
            raise InvalidModuleError(message.decode(errors="replace"))

    def recover(self) -> None:
        """A parked thread holds nothing that the next one needs."""


class Embedded:
    """The LLVM inside llvmlite."""

    def __init__(self, flags: list[str], abi: str) -> None:
        from llvmlite import binding

        self.llvm = binding
        self.abi = abi
        self.set_options(flags)
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
        self.machine = cache(self._machine)

    def set_options(self, flags: Sequence[str]) -> None:
        for flag in flags:
            self.llvm.set_option("llc", flag)

    def version(self) -> str:
        return ".".join(map(str, self.llvm.llvm_version_info))

    def _machine(self, triple: str, cpu: str, features: str, opt: int) -> object:
        target = self.llvm.Target.from_triple(triple)
        return target.create_target_machine(
            cpu, features, opt, codemodel="default", abiname=self.abi
        )

    def compile(self, job: Job) -> bytes:
        machine: Any = job.triple and self.machine(job.triple, job.cpu, job.features, job.opt)
        text = _source(job, str(machine.target_data) if machine else "")
        is_bitcode = text.startswith(BITCODE)
        parse = self.llvm.parse_bitcode if is_bitcode else self.llvm.parse_assembly
        with self.llvm.create_context() as context:
            try:
                with parse(text if is_bitcode else text.decode(), context) as module:
                    module.verify()
                    if job.passes:
                        self._optimize(module, machine, job.passes)
                    if job.stays_ir:
                        return str(module).encode()
                    if job.is_object:
                        return bytes(machine.emit_object(module))
                    return str(machine.emit_assembly(module)).encode()
            except RuntimeError as error:
                raise InvalidModuleError(str(error)) from error

    def _optimize(self, module: Any, machine: Any, pipeline: str) -> None:
        for name in re.sub(r"\b(module|cgscc|function|loop(-mssa)?)\(|\)", "", pipeline).split(","):
            level = re.fullmatch("default<O([0-3])>", name)
            options = self.llvm.create_pipeline_tuning_options(
                speed_level=int(level[1]) if level else 2
            )
            builder = self.llvm.create_pass_builder(machine, options)
            manager = (
                builder.getModulePassManager()
                if level
                else self.llvm.create_new_module_pass_manager()
            )
            if not level and name not in _EMBEDDED_PASSES:
                raise InvalidModuleError(
                    f"unknown pass name '{name}' in the embedded LLVM, "
                    f"which has only default<On> and {', '.join(sorted(_EMBEDDED_PASSES))}"
                )
            if not level:
                getattr(manager, f"add_{_EMBEDDED_PASSES[name]}_pass")()
            manager.run(module, builder)

    def recover(self) -> None:
        """llvmlite locks around every call, and the parked thread will never unlock."""
        self.llvm.ffi.lib._lock._lock = threading.RLock()


def kilobytes() -> int:
    """The resident size. Linux's ru_maxrss would start at that of the parent."""
    with suppress(OSError), open("/proc/self/statm", "rb") as sizes:  # noqa: PTH123
        return int(sizes.read().split()[1]) * resource.getpagesize() // 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main(library: str, descriptor: int, backends: list[str], flags: list[str]) -> None:
    """For each socket that the client sends, fork a server; report its id, and then its end."""
    client, reports = socket.socket(fileno=descriptor), Connection(os.dup(descriptor))
    # This flag is llc's own, and not the library's.
    abi = "".join(flag.removeprefix(ABI_FLAG) for flag in flags if flag.startswith(ABI_FLAG))
    flags = [flag for flag in flags if not flag.startswith(ABI_FLAG)]
    llvm = (
        Embedded(flags, abi)
        if library == EMBEDDED
        else SharedLibrary(library, backends, flags, abi)
    )
    while sockets := socket.recv_fds(client, 1, 1)[1]:
        with Connection(sockets[0]) as connection:
            if not (pid := os.fork()):
                run_server(llvm, connection, reports)
        reports.send(pid)
        reports.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def run_server(
    llvm: SharedLibrary | Embedded, connection: Connection, client: Connection
) -> NoReturn:
    def reply(status: int, output: str = "") -> None:
        connection.send((status, output, kilobytes()))

    set_options = cache(llvm.set_options)

    def compile(*request: Any) -> str:
        if (job := Job(*request)).options:
            set_options(job.options)
        try:
            return llvm.compile(job).decode(errors="surrogateescape")
        except InvalidModuleError as error:
            raise InvalidModuleError(_in_source(str(error), job)) from error

    def serve() -> None:
        try:
            while True:
                request = connection.recv()
                try:
                    reply(0, compile(*request) if request else llvm.version())
                except InvalidModuleError as error:
                    print(f"error: {error}", file=sys.stderr, flush=True)
                    reply(1)
        finally:
            os._exit(os.EX_SOFTWARE)

    def park(_signal: int) -> None:
        llvm.recover()
        reply(-signal.SIGABRT)
        threading.Thread(target=serve).start()
        threading.Event().wait()

    # Python's own handlers run later, on the main thread: by then abort() has ended the process.
    handler = ctypes.CFUNCTYPE(None, c_int)(park)
    ctypes.CDLL(None).signal(signal.SIGABRT, handler)
    threading.Thread(target=serve).start()
    client.poll(None)  # It is silent while a server lives, so this waits for its death.
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3].split(), sys.argv[4:])
