"""The language's part of the package's names."""

from .annotations import Mut as Mut
from .matrix import Matrix as Matrix
from .names import *  # noqa: F403
from .numbers import Scalar as Scalar
from .numbers import Vector as Vector
from .numbers import select as select
from .quaternion import Quaternion as Quaternion
from .structs import struct as struct
from .types import FixedArray as FixedArray
from .types import Value as Value
from .types import dtype_of as dtype_of
