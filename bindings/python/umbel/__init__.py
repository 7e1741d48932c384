"""Write a kernel once, and run it on the processor's vector units or on a GPU with the same result."""

from ._language.public import *  # noqa: F403
from ._launch.public import *  # noqa: F403
from ._runtime.public import *  # noqa: F403
