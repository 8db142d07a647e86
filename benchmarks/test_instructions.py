"""Counts what the hot loops do per row, from their PTX. This needs NVRTC but no card, and times nothing."""

import re

import pytest

from gpueval.backends.cuda.device import NVRTC_OPTIONS
from gpueval.backends.cuda.sources import source_of

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")


def first_wide_loop(file, name):
    """The instructions of the kernel's first loop with 16-byte loads."""
    _, program = nvrtc.nvrtcCreateProgram(source_of(file).encode(), file.encode(), 0, [], [])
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


@pytest.mark.parametrize(
    ("file", "name", "rows_per_turn"),
    [
        ("residuals.cu", "sum_residuals<Float32, false>", 4),
        ("residuals.cu", "sum_residuals<Float64, false>", 4),
        ("histogram.cu", "count_classes<Int64, false>", 4),
        ("ranking.cu", "count_pairs<u32>", 8),
        ("ranking.cu", "sum_steps<u32, u32>", 8),
    ],
)
def test_float64_work_per_row(record, file, name, rows_per_turn):
    loop = first_wide_loop(file, name)
    arithmetic = [
        one for one in loop if ".f64" in one and not one.startswith(("mov", "selp", "abs", "neg", "ld"))
    ]
    divisions = sum(one.startswith("div") for one in arithmetic)
    assert any(one.startswith("ld.global.nc.v4") for one in loop)
    record(f"`{name}`", f"{len(arithmetic) / rows_per_turn:g} a row, {divisions / rows_per_turn:g} dividing")
