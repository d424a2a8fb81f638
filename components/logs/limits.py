"""Refuses a column with implausibly many distinct values, since it must be the wrong column."""

from intentrec.schemas.errors import InputError
from intentrec.schemas.events import MAX_CONTEXT_VALUES, MAX_EVENT_TYPES


def check_type_count(count: int) -> None:
    if count > MAX_EVENT_TYPES:
        raise InputError(
            f"the log has more than {MAX_EVENT_TYPES} event types. "
            "Check that columns.event_type names the right column."
        )


def check_context_count(name: str, count: int) -> None:
    if count > MAX_CONTEXT_VALUES:
        raise InputError(
            f"the context column {name} has more than {MAX_CONTEXT_VALUES:,} values. Context is "
            "for a device or a country, and not for an id. Leave it out of data.context."
        )
