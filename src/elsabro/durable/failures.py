"""Turning whatever was raised into the one shape of error that can be stored."""

import site
import traceback
from pathlib import Path

from elsabro.model.errors import ElsabroError

_PACKAGE = str(Path(__file__).parent.parent)
_LIBRARIES = (str(Path(traceback.__file__).parent), *site.getsitepackages())


def as_error(error: BaseException, code: str, subject: str) -> ElsabroError:
    if isinstance(error, BaseExceptionGroup):  # from a TaskGroup
        inner = as_error(error.exceptions[0], code, subject)
        inner.origins = origins_of(error)
        return inner
    if isinstance(error, ElsabroError):
        return error
    frames = [f for f in traceback.extract_tb(error.__traceback__) if _PACKAGE not in f.filename]
    own = [f for f in frames if not f.filename.startswith(_LIBRARIES)] or frames
    place = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
    trace = "".join(traceback.format_list(frames)).encode(errors="backslashreplace").decode()
    wrapped = ElsabroError(
        code,
        f"{subject} raised {type(error).__name__}: {error}",
        f"Fix the cause{place}, then `elsabro resume`.",
        details={"exception": type(error).__name__, "traceback": trace},
    )
    wrapped.__cause__ = error
    wrapped.origins = origins_of(error)
    return wrapped


def origins_of(error: BaseException | None) -> tuple[str, ...]:
    """The failed steps behind an error, also when a flow raised its own in their place."""
    if error is None:
        return ()
    if isinstance(error, ElsabroError) and error.origins:
        return error.origins
    if isinstance(error, BaseExceptionGroup):
        return tuple(key for inner in error.exceptions for key in origins_of(inner))
    return origins_of(error.__cause__ or error.__context__)
