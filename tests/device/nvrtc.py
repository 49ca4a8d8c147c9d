"""NVIDIA's run-time compiler, from its wheel. It needs no card."""

import ctypes
import functools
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


def rejection(source, architecture):
    """Why the kernel does not become machine code with an entry named `run`; None if it does."""
    program = ctypes.c_void_p()
    code = f"{PRELUDE.read_text()}#line 1\n{source}".encode()
    assert library().nvrtcCreateProgram(ctypes.byref(program), code, b"kernel", 0, None, None) == 0
    try:
        options = [f"--gpu-architecture=sm_{architecture}".encode(), b"--disable-warnings"]
        if library().nvrtcCompileProgram(program, 2, (ctypes.c_char_p * 2)(*options)):
            return f"sm_{architecture}: {fetch(program, 'ProgramLog')}"
        return None if ".entry run(" in fetch(program, "PTX") else "it has no kernel named `run`"
    finally:
        library().nvrtcDestroyProgram(ctypes.byref(program))
