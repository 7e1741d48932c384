"""Write a kernel once, and run it on the processor's vector units or on a GPU with the same result."""

from ._language.names import *
from ._language.public import *
from ._launch.public import *
from ._runtime.public import *
