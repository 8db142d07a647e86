"""Counts what the hot loops do per row, from their PTX. This needs NVRTC but no card, and times nothing."""

import re

import pytest

from gpueval.backends.cuda.device import NVRTC_OPTIONS
from gpueval.backends.cuda.sources import source_of
from gpueval.backends.cuda.terms import kernel_for
from gpueval.backends.term_code import code_for
from gpueval.formulas.sums import WEIGHT
from gpueval.tallies.errors import SQUARED, USUAL_TERMS

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")


def first_wide_loop(source, name):
    """The instructions of the kernel's first loop with 16-byte loads."""
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    nvrtc.nvrtcAddNameExpression(program, name.encode())
    options = [
        option.encode() for option in (*NVRTC_OPTIONS, "-ftz=true", "-default-device", "-arch=compute_86")
    ]
    assert nvrtc.nvrtcCompileProgram(program, len(options), options) == (nvrtc.nvrtcResult.NVRTC_SUCCESS,)
    ptx = b" " * nvrtc.nvrtcGetPTXSize(program)[1]
    nvrtc.nvrtcGetPTX(program, ptx)
    entry = ".entry " + nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode()
    body = ptx.decode().partition(entry)[2].partition(".entry")[0]
    loops = (
        re.match(rf"(?s).*bra(\.uni)?\s+{re.escape(label[1])};", body[label.end() :])
        for label in re.finditer(r"(\$L\w+):", body)
    )
    loop = next(found[0] for found in loops if found and "ld.global.nc.v4" in found[0])
    return re.findall(r"^\s*(?:@\S+\s+)?([a-z][\w.]*)\s", loop, re.M)


def summing(terms, values):
    kernel = kernel_for(code_for(terms).spec, "sum_terms", values, "false")
    return source_of(kernel.file) + kernel.generated, kernel.name, 4


# The kernel in pairs of float32 is absent: its text has float64 branches that few rows take.
LOOPS = {
    "`mse` alone, float32 rows that pairs cannot take": summing((WEIGHT, SQUARED), "Float32"),
    "`mse` alone, float64": summing((WEIGHT, SQUARED), "Float64"),
    "`errors`, float32 rows that pairs cannot take": summing(USUAL_TERMS, "Float32"),
    "`errors`, float64": summing(USUAL_TERMS, "Float64"),
    "`confusion`, int64": (source_of("histogram.cu"), "count_classes<Int64, false>", 4),
    "the scan for AUC alone": (source_of("ranking.cu"), "total_spans<u32, u32>", 8),
    "the scan for AUC alone, with weights": (source_of("ranking.cu"), "total_spans<u32, double>", 8),
    "the scan for all ranking metrics": (source_of("ranking.cu"), "sum_steps<u32, u32>", 8),
}


@pytest.mark.parametrize("job", LOOPS)
def test_float64_work_per_row(record, job):
    source, name, rows_per_turn = LOOPS[job]
    loop = first_wide_loop(source, name)
    arithmetic = [
        instruction
        for instruction in loop
        if ".f64" in instruction and not instruction.startswith(("mov", "selp", "abs", "neg", "ld"))
    ]
    divisions = sum(instruction.startswith("div") for instruction in arithmetic)
    assert any(instruction.startswith("ld.global.nc.v4") for instruction in loop)
    record(job, f"{len(arithmetic) / rows_per_turn:g} a row, {divisions / rows_per_turn:g} dividing")
