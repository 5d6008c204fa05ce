"""Messages from a wave to the hardware around it."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import EVERY_GFX
from difftest.backends.amdgpu.families.builtin import FIELD16, GFX11, GFX12, ClangBuiltin
from difftest.backends.amdgpu.families.types import INT, UINT, ULONG
from difftest.backends.amdgpu.op import Bank, Field, Instruction, out_of_range
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.availability import Requirement
from difftest.model.op import Dispute, axis, family, option, rule
from difftest.model.operands import Argument, Immediate, Register

# Only the messages that every generation with the instruction has.
_MESSAGES = {0x01: "INTERRUPT"}
_REQUESTS = {0x80: "RTN_GET_DOORBELL", 0x82: "RTN_GET_TMA", 0x83: "RTN_GET_REALTIME"}


def _spelled(code: int) -> str | int:
    name = (_MESSAGES | _REQUESTS).get(code)
    return f"sendmsg(MSG_{name})" if name else code


@family("gfx-message", section="Send Message Types")
class Message(ClangBuiltin):
    """Send a message with a payload in M0, and perhaps halt."""

    halt: bool = option(False, True)
    message: int = option(*_MESSAGES, FIELD16.stop, FIELD16.start - 1)

    @rule
    def immediate(self) -> str | None:
        """The message is in a field of 16 bits."""
        return out_of_range(self.stem, self.operands())

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.stem, EVERY_GFX)

    def operands(self) -> list[Argument]:
        return [Immediate("message", self.message, FIELD16, INT), Register("payload", UINT)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        return [Instruction(self.stem, [_spelled(self.message)])]

    @property
    def stem(self) -> str:
        return "s_sendmsghalt" if self.halt else "s_sendmsg"


@family("gfx-request", section="Send Message Types")
class Request(ClangBuiltin):
    """Send a message, and get its answer in one SGPR or two."""

    bits: int = axis(32, 64)
    message: int = option(*_REQUESTS, 256, -1)

    disputes = (
        Dispute(
            "wide-request",
            ("immediate",),
            ("gfx-request:message=256",),
            "llvm-mc takes 16 bits for the message of s_sendmsg_rtn, and encodes the lower 8. "
            "The manuals give it SSRC[7:0].",
        ),
    )

    @rule
    def immediate(self) -> str | None:
        """The message takes the place of a source register, which has 8 bits."""
        return out_of_range(self._mnemonic, self.operands())

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self._mnemonic, GFX11 | GFX12)

    def operands(self) -> list[Argument]:
        return [self._answer, Immediate("message", self.message, range(256), UINT)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        operands = Field(self._answer, Bank.SCALAR), _spelled(self.message)
        return [Instruction(self._mnemonic, operands)]

    @property
    def stem(self) -> str:
        return "s_sendmsg_rtnl" if self.bits == 64 else "s_sendmsg_rtn"

    @property
    def intrinsic_stem(self) -> str:
        return "s_sendmsg_rtn"

    @property
    def _mnemonic(self) -> str:
        return f"s_sendmsg_rtn_b{self.bits}"

    @property
    def _answer(self) -> Register:
        return Register("d", ULONG if self.bits == 64 else UINT, is_result=True)
