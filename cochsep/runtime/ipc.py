"""Pass Python values between two processes, with their tensors as raw bytes.

Shared memory would need a large ``/dev/shm``, which containers lack. A socket's copies run in the
kernel, beside other Python threads.
"""

import io
import pickle
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Parcel(NamedTuple):
    """A value, with its tensors taken out."""

    rest: bytes
    tensors: list[Tensor]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Parcel":
        """Change each tensor."""
        return Parcel(self.rest, [change(tensor) for tensor in self.tensors])


class _Packer(pickle.Pickler):
    tensors: list[Tensor]

    def persistent_id(self, value: object) -> int | None:
        if not isinstance(value, Tensor):
            return None
        self.tensors.append(value.detach().contiguous())
        return len(self.tensors) - 1


class _Unpacker(pickle.Unpickler):
    tensors: list[Tensor]

    def persistent_load(self, number: int) -> Tensor:
        return self.tensors[number]


def pack(value: object) -> Parcel:
    """Take the tensors out of anything that can be pickled, on whatever device they are."""
    packer = _Packer(file := io.BytesIO())
    packer.tensors = []
    packer.dump(value)
    return Parcel(file.getvalue(), packer.tensors)


def unpack(parcel: Parcel) -> Any:
    """Undo ``pack``."""
    unpacker = _Unpacker(io.BytesIO(parcel.rest))
    unpacker.tensors = parcel.tensors
    return unpacker.load()


def _bytes(tensor: Tensor) -> memoryview:
    return tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8).numpy().data


def send(line: socket.socket, parcel: Parcel, *, pin: bool = False) -> None:
    """Send a parcel whose tensors are on the CPU. ``pin`` says that they are bound for a GPU."""
    head = pickle.dumps((parcel.rest, [(tuple(t.shape), t.dtype) for t in parcel.tensors], pin))
    line.sendall(len(head).to_bytes(8) + head)
    for tensor in parcel.tensors:
        if tensor.numel():
            line.sendall(_bytes(tensor))


def _fill(line: socket.socket, space: memoryview) -> memoryview:
    rest = space
    while rest:
        if not (count := line.recv_into(rest, 0, socket.MSG_WAITALL)):
            raise ConnectionResetError
        rest = rest[count:]
    return space


def receive(line: socket.socket) -> Parcel:
    """Wait for a parcel. Raise ``ConnectionError`` if the other end has gone."""
    size = int.from_bytes(_fill(line, memoryview(bytearray(8))))
    rest, forms, pin = pickle.loads(_fill(line, memoryview(bytearray(size))))
    pin = pin and torch.cuda.is_initialized()
    tensors = [torch.empty(shape, dtype=dtype, pin_memory=pin) for shape, dtype in forms]
    for tensor in tensors:
        _fill(line, _bytes(tensor))
    return Parcel(rest, tensors)


def hang_up(line: socket.socket) -> None:
    """Shut a socket down, and so wake any thread or process that waits on it."""
    with suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)
