"""Every error that streamidx raises on purpose."""


class StreamidxError(Exception):
    """The base of all of them."""


class InputError(StreamidxError, ValueError):
    """A document, query, filter, option or file that cannot be used as given."""


class LimitError(InputError):
    """Input past one of the stated limits."""


class NotFoundError(StreamidxError, LookupError):
    """No live document has the id, or none has the label."""


class StorageError(StreamidxError):
    """The file could not be read or written. The same call may work later."""


class BusyError(StorageError):
    """Another writer held the index for longer than the timeout."""


class CorruptionError(StreamidxError):
    """The file is damaged."""


def unknown_id(id: object) -> NotFoundError:
    return NotFoundError(f"no document has the id {id!r}")


def no_text(purpose: str) -> InputError:
    return InputError(f"{purpose} needs the documents' text, and this index has store_text=False")


def missing_extra(purpose: str, extra: str) -> StreamidxError:
    """The error for an optional library that is not installed."""
    return StreamidxError(
        f"{purpose} needs the '{extra}' extra: pip install \".[{extra}]\" in a clone of streamidx,"
        f' or "streamidx[{extra}] @ URL" with the URL of its repository or wheel'
    )


def damaged(what: str) -> CorruptionError:
    return CorruptionError(f"the index is damaged: {what}; `streamidx verify --repair` rebuilds it")
