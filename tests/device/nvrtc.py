"""NVIDIA's run-time compiler, from its wheel. It needs no card."""

import ctypes
import functools
from contextlib import contextmanager
from importlib import metadata

from driver_support import GPU_SOURCES

PRELUDE = GPU_SOURCES / "cuda/cuda_prelude.gpu"


@functools.cache
def library():
    paths = {file.name: file.locate() for file in metadata.files("nvidia-cuda-nvrtc")}

    def load(prefix):
        return ctypes.CDLL(next(str(paths[name]) for name in paths if name.startswith(prefix)))

    load("libnvrtc-builtins.so")  # NVRTC asks for it by name alone.
    return load("libnvrtc.so")


def architectures():
    """Those from sm_75 on, oldest first."""
    count = ctypes.c_int()
    assert library().nvrtcGetNumSupportedArchs(ctypes.byref(count)) == 0
    numbers = (ctypes.c_int * count.value)()
    assert library().nvrtcGetSupportedArchs(numbers) == 0
    return sorted(number for number in numbers if number >= 75)


def fetch(program, what):
    size = ctypes.c_size_t()
    assert getattr(library(), f"nvrtcGet{what}Size")(program, ctypes.byref(size)) == 0
    text = ctypes.create_string_buffer(size.value + 1)
    assert getattr(library(), f"nvrtcGet{what}")(program, text) == 0
    return text.value.decode()


@contextmanager
def compiled(source, architecture, *more_options):
    """Gives the program, and whether NVRTC took it."""
    program = ctypes.c_void_p()
    code = f"{PRELUDE.read_text()}#line 1\n{source}".encode()
    assert library().nvrtcCreateProgram(ctypes.byref(program), code, b"kernel", 0, None, None) == 0
    options = [f"--gpu-architecture=sm_{architecture}", "--disable-warnings", *more_options]
    listed = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    try:
        yield program, not library().nvrtcCompileProgram(program, len(options), listed)
    finally:
        library().nvrtcDestroyProgram(ctypes.byref(program))


def rejection(source, architecture):
    """Why the kernel does not become machine code with an entry named `run`; None if it does."""
    with compiled(source, architecture) as (program, is_taken):
        if not is_taken:
            return f"sm_{architecture}: {fetch(program, 'ProgramLog')}"
        return None if ".entry run(" in fetch(program, "PTX") else "it has no kernel named `run`"


def resources(source, architecture):
    """The assembler's report of registers, spills and lost speed."""
    with compiled(source, architecture, "--ptxas-options=-v") as (program, _):
        return fetch(program, "ProgramLog")
