"""The calls on memory that Python's mmap module lacks. Maps made here hold no file descriptors."""

import ctypes
import mmap
import os

_MAP_FIXED = 0x10  # on Linux, macOS and the BSDs
_WRITABLE = mmap.PROT_READ | mmap.PROT_WRITE

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mprotect.argtypes = _libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_libc.mmap.argtypes = [*_libc.mprotect.argtypes, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_libc.mmap.restype = ctypes.c_void_p


def _check(is_done: bool) -> None:
    if not is_done:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def reserve(size: int, protection: int = mmap.PROT_READ) -> mmap.mmap:
    """An address range. Freeing it unmaps whatever was placed in it."""
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, protection)


def place(descriptor: int, size: int, address: int, protection: int = mmap.PROT_READ) -> None:
    """Maps a file within a reserved range."""
    _check(_libc.mmap(address, size, protection, mmap.MAP_SHARED | _MAP_FIXED, descriptor, 0) == address)


def shared(descriptor: int, size: int) -> mmap.mmap:
    """A file, to read and write."""
    memory = reserve(size, _WRITABLE)
    place(descriptor, size, ctypes.addressof(ctypes.c_char.from_buffer(memory)), _WRITABLE)
    return memory


def make_writable(address: int, size: int) -> None:
    _check(_libc.mprotect(address, size, _WRITABLE) == 0)


def will_need(address: int, size: int) -> None:
    _libc.madvise(address, size, mmap.MADV_WILLNEED)
