"""Write a kernel once, and run it on the processor's vector units or on a GPU with the same result."""

from ._errors import CompileError as CompileError
from ._errors import Error as Error
from ._language.public import *  # noqa: F403
