"""The matrices are small, and on a busy machine BLAS threads cost ten times what they gain."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from threadpoolctl import threadpool_limits

Function = TypeVar("Function", bound=Callable[..., Any])


def one_blas_thread(function: Function) -> Function:
    return cast(Function, threadpool_limits.wrap(limits=1, user_api="blas")(function))
