"""What the fused kernel costs, counted in its machine code: `python -m benchmarks.gpu_cost`.

It needs NVRTC and nvdisasm, and no card. Every rate that it prints is calculated, not measured.

The sums are unrolled, so the loop over groups has no loop inside it, and a count is the longest
path through its body. In one pass each thread takes two or four samples, and the count is for one.
"""

import functools
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import heading, kind, row
from renyiflow.gpu import card, variants
from renyiflow.gpu.variants import Variant
from renyiflow.numerics.lanes import GROUP

FORMS = {
    "Defaults": {"slots": 49, "window": 32},
    "Scaler, then the defaults": {"slots": 49, "window": 32, "is_scaled": True},
    "Eq. 7, L = 100": {"slots": 5, "window": 100, "is_literal": True},
}
# Unquantised noise, with every reading kept, never enters these functions.
OCCASIONAL = (
"pack", "unpack", "read_again", "report_some", "given_step", "_moves_on_lattice", "_fresh",
)  # fmt: skip
# Multiprocessors times their clock in GHz. Each starts 128 instructions a clock, 16 of them MUFU.
# Its shared memory, in KiB, must hold four warps' histories, or some of its schedulers stand idle.
CARDS = {"H100": ("sm_90", 132 * 1.755, 228), "RTX 4060": ("sm_89", 24 * 2.46, 100)}
FLOAT64 = re.compile(r"\b(D(ADD|MUL|FMA|SETP|MNMX)\b|\S*\.F64|MUFU\.\w+64H)")


class Instruction(NamedTuple):
    text: str
    is_occasional: bool


def compiled(source, architecture, *options):
    """The machine code, and the compiler's log."""
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(source, "renyiflow.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*card.OPTIONS, f"-arch={architecture}", *options])
        return nvrtc.getCUBIN(program) + b"\0", nvrtc.getProgramLog(program)  # CuPy drops a byte
    except nvrtc.NVRTCError:
        raise RuntimeError(nvrtc.getProgramLog(program)) from None
    finally:
        nvrtc.destroyProgram(program)


def disassembler():
    packaged = (path for folder in sys.path for path in Path(folder).glob("nvidia/*/bin/nvdisasm"))
    return next(packaged, None) or shutil.which("nvdisasm")


def lines_of(source, functions):
    """The numbers of the lines that define these functions."""
    lines, numbers = source.splitlines(), set()
    for name in functions:
        first = next(
            at for at, line in enumerate(lines) if re.match(rf"__device__ .* {name}\(", line)
        )
        depth = 0
        for at in range(first, len(lines)):
            numbers.add(at + 1)
            depth += lines[at].count("{") - lines[at].count("}")
            if not depth:
                break
    return numbers


def listing(source, architecture):
    """The instructions in order, and where each label is among them."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(compiled(source, architecture, "-lineinfo")[0])
        command = [disassembler(), "--print-code", "--print-line-info-inline", file.name]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    occasional, instructions, labels = lines_of(source, OCCASIONAL), [], {}
    for origin, label, code in re.findall(r"((?:\s*//##.*)+)|^(\.L\w+):|\*/ +(.*?) *;", text, re.M):
        if origin:
            is_occasional = not occasional.isdisjoint(map(int, re.findall(r"line (\d+)", origin)))
        elif label:
            labels[label] = len(instructions)
        else:
            instructions.append(Instruction(code, is_occasional))
    return instructions, labels


def longest_pass(instructions, labels, with_occasional):
    """The instructions of the longest path through the loop that holds the float32 sums."""

    def target(at):
        # BRA.DIV leads to copies of the code for a warp whose two teams have parted.
        jump = re.search(r"\bBRA(?!\.DIV).*\((\.L\w+)\)", instructions[at].text)
        return labels[jump[1]] if jump else None

    sums = next(at for at, each in enumerate(instructions) if "MUFU.EX2" in each.text)
    last = next(at for at in range(sums, len(instructions)) if (target(at) or sums) < sums)
    first = target(last)
    starts = {first, *filter(None, map(target, range(first, last)))}
    starts |= {at + 1 for at in range(first, last) if target(at)}

    @functools.cache
    def longest_from(start):
        stop = min((at for at in starts if start < at <= last), default=last + 1)
        block, text = instructions[start:stop], instructions[stop - 1].text
        if not with_occasional and sum(each.is_occasional for each in block) > 0.75 * len(block):
            return None
        if stop > last:
            return block
        jump = target(stop - 1)
        assert not jump or jump >= stop, "there is a loop inside the loop"
        ways = [stop] * (not jump or text[0] == "@") + [jump] * bool(jump and jump <= last)
        rest = max(filter(None, map(longest_from, ways)), key=len, default=None)
        return rest and block + rest

    return [each.text for each in longest_from(first)]


class Cost(NamedTuple):
    """Instructions for each sample."""

    usual: float
    most: float  # with every guard at work, invalid samples, given steps and thinned readings
    float64: float
    mufu: float


def cost(variant, architecture):
    code = listing(variants.source(variant, is_split=False), architecture)
    usual, most = (longest_pass(*code, with_occasional) for with_occasional in (False, True))
    counts = usual, most, [*filter(FLOAT64.search, most)], [at for at in usual if "MUFU" in at]
    return Cost(*(len(each) * variant.team / GROUP for each in counts))


def main():
    if not disassembler():
        print("Nothing was counted: pip install nvidia-cuda-nvdisasm")
        return
    columns = "Kernel", "Samples", "Card", "Instructions", "With every guard", "Float64"
    heading("Instructions a sample, and the calculated ceiling", *columns, "Billion samples/s")
    for name, form in FORMS.items():
        for axes in 1, 2:
            for model, (architecture, clocks, shared) in CARDS.items():
                found = cost(variant := Variant(axes, **form), architecture)
                warps = min(1024 * shared // (variant.shared_bytes(variant.team) + 2048), 4)
                ceiling = clocks * warps / 4 * min(128 / found.usual, 16 / found.mufu)
                counts = (f"{count:.0f}" for count in found[:3])
                row(name, kind(axes == 2), model, *counts, f"{ceiling:.0f}, calculated")


if __name__ == "__main__":
    main()
