"""A little of a card's memory, to share with another process."""

import ctypes

import numpy as np

SIZE = 64


class DeviceMemory:
    def __init__(self, driver):
        self.driver = ctypes.CDLL(str(driver))
        self.pointer, context = ctypes.c_uint64(), ctypes.c_void_p()
        self.handle = ctypes.create_string_buffer(64)
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxPushCurrent_v2", context)
        self.call("cuMemAlloc_v2", ctypes.byref(self.pointer), ctypes.c_size_t(SIZE))
        self.call("cuIpcGetMemHandle", self.handle, self.pointer)

    def call(self, name, *arguments):
        assert getattr(self.driver, name)(*arguments) == 0, name

    def copy(self, name, to, source):
        self.call(name, to, source, ctypes.c_size_t(SIZE), None)
        self.call("cuStreamSynchronize", None)

    def write(self, array):
        self.copy("cuMemcpyHtoDAsync_v2", self.pointer, array.ctypes)

    def read(self):
        array = np.empty(SIZE // 4, np.float32)
        self.copy("cuMemcpyDtoHAsync_v2", array.ctypes, self.pointer)
        return array
