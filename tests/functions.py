"""Random functions of ordinary IR, to hold the reference and the interpreters against others."""

from random import Random

INTEGERS = ["i1", "i8", "i16", "i32", "i32", "i32", "i64", "i64", "i5", "i24", "i48", "i128", "i70"]
FLOATS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
BINARY = {
    **dict.fromkeys(["add", "sub", "mul", "shl"], ("nsw", "nuw")),
    **dict.fromkeys(["udiv", "sdiv", "lshr", "ashr"], ("exact",)),
    **dict.fromkeys(["urem", "srem", "and", "xor"], ("",)),
    "or": ("disjoint",),
}
ON_INTEGERS = {
    **dict.fromkeys(["smin", "smax", "umin", "umax", "ushl.sat", "sshl.sat"], 2),
    **dict.fromkeys(["uadd.sat", "sadd.sat", "usub.sat", "ssub.sat"], 2),
    **dict.fromkeys(["ctpop", "bitreverse"], 1),
    **dict.fromkeys(["fshl", "fshr"], 3),
}
ON_FLOATS = {
    **dict.fromkeys(["fabs", "sqrt", "floor", "ceil", "trunc", "rint", "round", "canonicalize"], 1),
    **dict.fromkeys(["minnum", "maxnum", "minimum", "maximum", "copysign"], 2),
    **dict.fromkeys(["fma", "fmuladd"], 3),
}
ICMP = ["eq", "ne", *(a + b for a in "us" for b in ("lt", "le", "gt", "ge"))]
FCMP = [*(a + b for a in "ou" for b in ("eq", "ne", "lt", "le", "gt", "ge")), "ord", "uno"]
RMW = "xchg add sub and nand or xor max min umax umin uinc_wrap udec_wrap".split()


def element(type):
    return type.strip("<>").rpartition(" x ")[2]


def length(type):
    return int(type[1:].partition(" ")[0]) if type[0] == "<" else 0


def width(type):
    return FLOATS.get(element(type)) or int(element(type)[1:])


def like(type, scalar):
    return f"<{length(type)} x {scalar}>" if length(type) else scalar


class Writer:
    """Writes one function. `without` names the types and operations to leave out."""

    def __init__(self, seed, *, without=(), stack=0):
        self.random, self.without = Random(seed), {*without}
        self.pointer = f"ptr addrspace({stack})" if stack else "ptr"
        self.stack = f", addrspace({stack})" * bool(stack)
        self.parameters, self.lines, self.allocas, self.values = [], [], [], []
        self.count, self.label = 0, "entry"

    def function(self, name):
        type = self.type()
        result = self.compute(type, self.random.randint(1, 4))
        head = f"define {type} @{name}({', '.join(map(' '.join, self.parameters))}) {{"
        return "\n".join(
            [head, "entry:", *self.allocas, *self.lines, f"  ret {type} {result}", "}", ""]
        )

    def pick(self, choices):
        return self.random.choice([x for x in choices if x not in self.without])

    def type(self, kinds=None, shape=None):
        kinds = kinds or self.random.choice([INTEGERS, INTEGERS, [*FLOATS, "float"]])
        scalar = self.pick(kinds)
        if shape is not None:
            return like(shape, scalar)
        is_vector = self.random.random() < 0.25 and width(scalar) in (8, 16, 32, 64)
        return self.pick([f"<{n} x {scalar}>" for n in (2, 2, 3, 4)]) if is_vector else scalar

    def fresh(self, stem="%v"):
        self.count += 1
        return f"{stem}{self.count}"

    def emit(self, type, text):
        self.lines.append(f"  {(name := self.fresh())} = {text}")
        self.values.append((type, name))
        return name

    def constant(self, type):
        if length(type):
            items = (f"{element(type)} {self.constant(element(type))}" for _ in range(length(type)))
            return f"<{', '.join(items)}>"
        if type in FLOATS:
            return (
                f"{self.random.choice([0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, -4.0, 0.75, 128.0]):e}"
            )
        bits = width(type)
        power = 1 << self.random.randrange(bits)
        number = self.random.choice(
            [
                0,
                1,
                -1,
                power,
                power - 1,
                8,
                self.random.randrange(bits),
                self.random.getrandbits(bits),
            ]
        )
        return str((number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1))

    def value(self, type, depth):
        earlier = [name for own, name in (*self.parameters, *self.values) if own == type]
        chance = self.random.random()
        if chance < 0.15:
            return self.constant(type)
        if earlier and chance < 0.4:
            return self.random.choice(earlier)
        if depth > 0 and chance < 0.85:
            return self.compute(type, depth)
        self.parameters.append((type, self.fresh("%a")))
        return self.parameters[-1][1]

    def typed(self, type, depth):
        return f"{type} {self.value(type, depth)}"

    def compute(self, type, depth):
        is_float = element(type) in FLOATS
        ways = [self.on_floats if is_float else self.on_integers] * 8 + [self.cast] * 4
        ways += [self.compare] * 20 * (element(type) == "i1")
        ways += [self.select, self.select, self.elements, self.branch, self.loop, self.memory]
        return self.random.choice(ways)(type, depth - 1)

    def call(self, type, name, *arguments):
        return self.emit(type, f"call {type} @llvm.{name}({', '.join(arguments)})")

    def on_integers(self, type, depth):
        chance = self.random.random()
        if chance < 0.65:
            opcode = self.pick(BINARY)
            flag = self.random.choice(BINARY[opcode]) * (self.random.random() < 0.25)
            return self.emit(
                type, f"{opcode} {flag} {self.typed(type, depth)}, {self.value(type, depth)}"
            )
        if chance < 0.85:
            name = self.pick(ON_INTEGERS)
            return self.call(
                type, name, *(self.typed(type, depth) for _ in range(ON_INTEGERS[name]))
            )
        if chance < 0.93:
            flag = self.random.choice(["i1 true", "i1 false"])
            return self.call(
                type, self.pick(["abs", "ctlz", "cttz"]), self.typed(type, depth), flag
            )
        if width(type) % 16 == 0:
            return self.call(type, "bswap", self.typed(type, depth))
        return self.with_overflow(type, 0, depth)

    def with_overflow(self, type, index, depth):
        pair = f"{{ {type}, {like(type, 'i1')} }}"
        name = f"{self.pick('us')}{self.pick(['add', 'sub', 'mul'])}.with.overflow"
        both = self.call(pair, name, self.typed(type, depth), self.typed(type, depth))
        return self.emit(
            like(type, "i1") if index else type, f"extractvalue {pair} {both}, {index}"
        )

    def on_floats(self, type, depth):
        chance = self.random.random()
        flags = self.pick(["nnan", "ninf", "nsz", "contract", "contract", "fast", *[""] * 16])
        if chance < 0.55:
            opcode = self.pick(["fadd", "fsub", "fmul", "fadd", "fmul", "fdiv", "frem"])
            return self.emit(
                type, f"{opcode} {flags} {self.typed(type, depth)}, {self.value(type, depth)}"
            )
        if chance < 0.65:
            return self.emit(type, f"fneg {self.typed(type, depth)}")
        name = self.pick(ON_FLOATS)
        return self.call(type, name, *(self.typed(type, depth) for _ in range(ON_FLOATS[name])))

    def compare(self, type, depth):
        of = self.type(shape=type)
        if element(of) not in FLOATS:
            if self.random.random() < 0.15:
                return self.with_overflow(of, 1, depth)
            predicate = f"icmp {self.pick(ICMP)}"
        elif self.random.random() < 0.15:
            return self.call(
                type, "is.fpclass", self.typed(of, depth), f"i32 {self.random.randrange(1024)}"
            )
        else:
            predicate = f"fcmp {self.pick(FCMP)}"
        return self.emit(type, f"{predicate} {self.typed(of, depth)}, {self.value(of, depth)}")

    def cast(self, type, depth):
        of = self.type(shape=type)
        is_float, was_float, sign = element(type) in FLOATS, element(of) in FLOATS, self.pick("us")
        if (
            (is_float == was_float and width(of) == width(type))
            or f"{element(of)} to {element(type)}" in self.without
            or self.random.random() < 0.15
        ):
            bits = width(type) * (length(type) or 1)
            parts = [
                x
                for x in (*INTEGERS, *FLOATS)
                if bits % width(x) == 0 and width(x) in (8, 16, 32, 64)
            ]
            part = self.pick([*parts, f"i{bits}"])
            of = f"<{bits // width(part)} x {part}>" if bits != width(part) else part
            return self.emit(type, f"bitcast {self.typed(of, depth)} to {type}")
        if (
            was_float
            and not is_float
            and self.random.random() < 0.4
            and "fptoi.sat" not in self.without
        ):
            return self.call(type, f"fpto{sign}i.sat", self.typed(of, depth))
        verbs = {
            (False, False): "trunc" if width(of) > width(type) else self.pick(["zext", "sext"]),
            (True, True): "fptrunc" if width(of) > width(type) else "fpext",
            (True, False): f"fpto{sign}i",
            (False, True): f"{sign}itofp",
        }
        return self.emit(type, f"{verbs[was_float, is_float]} {self.typed(of, depth)} to {type}")

    def select(self, type, depth):
        condition = self.typed(like(self.random.choice([type, "i1"]), "i1"), depth + 1)
        return self.emit(
            type, f"select {condition}, {self.typed(type, depth)}, {self.typed(type, depth)}"
        )

    def index(self, count):
        if self.random.random() < 0.6:
            return f"i32 {self.random.randrange(count)}"
        return "i32 " + self.emit("i32", f"urem {self.typed('i32', 0)}, {count}")

    def elements(self, type, depth):
        if width(type) not in (8, 16, 32, 64):
            return self.emit(type, f"freeze {self.typed(type, depth)}")
        count = self.random.choice([2, 3, 4, 8])
        vector = f"<{count} x {element(type)}>"
        if not length(type) and type not in FLOATS and self.random.random() < 0.3:
            return self.call(
                type,
                f"vector.reduce.{self.pick(['add', 'xor', 'smax', 'umin', 'mul'])}",
                self.typed(vector, depth),
            )
        if not length(type):
            return self.emit(
                type, f"extractelement {self.typed(vector, depth)}, {self.index(count)}"
            )
        if self.random.random() < 0.5:
            operands = (
                self.typed(type, depth),
                self.typed(element(type), depth),
                self.index(length(type)),
            )
            return self.emit(type, f"insertelement {', '.join(operands)}")
        mask = ", ".join(f"i32 {self.random.randrange(2 * count)}" for _ in range(length(type)))
        sources = f"{self.typed(vector, depth)}, {self.typed(vector, depth)}"
        return self.emit(type, f"shufflevector {sources}, {like(type, 'i32')} <{mask}>")

    def start(self, label):
        self.lines.append(f"{label}:")
        self.label = label

    def branch(self, type, depth):
        arms, end = (
            [self.fresh("arm") for _ in range(self.random.choice([2, 2, 4]))],
            self.fresh("end"),
        )
        if len(arms) == 2:
            self.lines.append(
                f"  br {self.typed('i1', depth + 1)}, label %{arms[0]}, label %{arms[1]}"
            )
        else:
            cases = " ".join(
                f"i32 {n}, label %{x}"
                for n, x in zip(self.random.sample(range(-1, 6), 3), arms[1:], strict=True)
            )
            self.lines.append(f"  switch {self.typed('i32', depth)}, label %{arms[0]} [ {cases} ]")
        before, incoming = [*self.values], []
        for arm in arms:
            self.start(arm)
            incoming.append(f"[ {self.value(type, depth)}, %{self.label} ]")
            self.lines.append(f"  br label %{end}")
            self.values = [*before]
        self.start(end)
        return self.emit(type, f"phi {type} {', '.join(incoming)}")

    def loop(self, type, depth):
        first, trips = self.value(type, depth), self.emit("i32", f"and {self.typed('i32', 0)}, 3")
        head, end, before = self.fresh("loop"), self.fresh("end"), self.label
        self.lines.append(f"  br label %{head}")
        self.start(head)
        at, _, trip = len(self.lines), self.emit(type, ""), self.emit("i32", "")
        result, following = self.compute(type, depth + 1), self.emit("i32", f"add i32 {trip}, 1")
        self.lines[at] += f"phi {type} [ {first}, %{before} ], [ {result}, %{self.label} ]"
        self.lines[at + 1] += f"phi i32 [ 0, %{before} ], [ {following}, %{self.label} ]"
        again = self.emit("i1", f"icmp ult i32 {trip}, {trips}")
        self.lines.append(f"  br i1 {again}, label %{head}, label %{end}")
        self.start(end)
        return result

    def memory(self, type, depth):
        pointer, slots = self.pointer, self.fresh()
        self.allocas.append(f"  {slots} = alloca [4 x {type}]{self.stack}")

        def slot():
            return self.emit(
                pointer, f"getelementptr inbounds {type}, {pointer} {slots}, {self.index(4)}"
            )

        self.lines.append(f"  store [4 x {type}] zeroinitializer, {pointer} {slots}")
        for _ in range(self.random.randint(1, 3)):
            self.lines.append(f"  store {self.typed(type, depth)}, {pointer} {slot()}")
        if type in ("i8", "i16", "i32", "i64") and "atomics" not in self.without:
            self.emit(
                type,
                f"atomicrmw {self.pick(RMW)} {pointer} {slot()}, {self.typed(type, 0)} monotonic",
            )
        if width(type) in (8, 16, 32, 64) and self.random.random() < 0.4:
            operands = f"{pointer} {slot()}, {pointer} {slots}, i32 {width(type) // 8}, i1 false"
            self.lines.append(f"  call void @llvm.memmove({operands})")
        return self.emit(type, f"load {type}, {pointer} {slot()}")


def module(seeds, **options):
    return "\n".join(Writer(seed, **options).function(f"f{seed}") for seed in seeds)
