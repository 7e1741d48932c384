"""The host's names that `umbel` exports."""

from .._errors import (
    CancelledError,
    CompileError,
    Error,
    Fault,
    FileError,
    InvalidError,
    LostError,
    OutOfMemoryError,
    Position,
    UnavailableError,
    UnsupportedError,
)
from .arrays import Array, Buffer
from .bindless import BindlessArray
from .byte_buffer import ByteBuffer
from .derivatives import GradientCheck, Gradients, Optimiser, Tape, Variable, check_gradient
from .device import Device, default_device
from .format import Format
from .graph import Graph
from .image import Image, ImageFile
from .info import BackendStatus, DeviceInfo, DeviceKind, Limits, backends
from .printing import Dropped, Printed
from .profile import KernelTime, Profile, Profiler
from .rays import AccelerationStructure
from .resource import NativeResource
from .soa import SoaBuffer
from .streams import Completion, Event, Stream

__all__ = [
    "AccelerationStructure",
    "Array",
    "BackendStatus",
    "BindlessArray",
    "Buffer",
    "ByteBuffer",
    "CancelledError",
    "CompileError",
    "Completion",
    "Device",
    "DeviceInfo",
    "DeviceKind",
    "Dropped",
    "Error",
    "Event",
    "Fault",
    "FileError",
    "Format",
    "GradientCheck",
    "Gradients",
    "Graph",
    "Image",
    "ImageFile",
    "InvalidError",
    "KernelTime",
    "Limits",
    "LostError",
    "NativeResource",
    "Optimiser",
    "OutOfMemoryError",
    "Position",
    "Printed",
    "Profile",
    "Profiler",
    "SoaBuffer",
    "Stream",
    "Tape",
    "UnavailableError",
    "UnsupportedError",
    "Variable",
    "backends",
    "check_gradient",
    "default_device",
]
