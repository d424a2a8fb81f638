"""The names that logs give to their columns."""

import re
from collections.abc import Iterable

from intentrec.components.logs.columns import plain

_ID = "(?:id|key|uuid|no|number|code)"
_USERS = "user|customer|visitor|household|member|client|account|shopper|buyer|reviewer|person"
_ITEMS = "item|product|article|video|movie|song|track|content|place|venue|listing|book|hotel|stock"
_ACTS = "event|action|behaviou?r|interaction|feedback|activity"
_GUESTS = "anon(?:ymous)?|(?:user)?pseudo|cookie|device|guest"
# Each pattern must match a whole name, as `plain` spells it. Earlier patterns win.
NAMES = {
    "user_id": (
        "userid",
        f"(?:{_USERS}){_ID}?|uid",
        f".*(?:{_USERS}){_ID}",
        f"(?:{_GUESTS}){_ID}",
        f"session{_ID}?",
    ),
    "anonymous_id": (
        "anonymousid",
        f"(?:{_GUESTS}){_ID}",
        f".*session{_ID}?",
        f"(?:order|invoice|basket|transaction|receipt){_ID}",
    ),
    "item_id": (
        "itemid",
        f"(?:{_ITEMS})(?:ids?|s)?|sku|asin",
        f"(?:{_ITEMS}){_ID}",
        f".*(?:{_ITEMS}){_ID}|reference|aid",
    ),
    "timestamp": (
        "timestamp",
        ".*t(?:ime)?stamp.*|ts",
        ".*(?:time|date).*|(?:created|occurred)at",
        ".*",
    ),
    "event_type": (
        "eventtype",
        f"(?:{_ACTS})(?:type|name)",
        f"(?:{_ACTS})",
        f".*(?:{_ACTS})(?:type|name)",
        "type",
    ),
    "category": (
        "category",
        "(?:item|product)?(?:categor(?:y|ies)|genres?|tags?)(?:id|code|name)?",
        "(?:item|product)(?:group|type)name",
    ),
    "device": ("device", ".*device(?:type|group|category)"),
    "reward": ("reward",),
    "propensity": ("propensity", "propensityscore"),
    "position": ("position", "slot|(?:slate|list|display)(?:position|rank)"),
    "event_id": ("eventid",),
}
# These are no columns of a log of ours, but a config can make something of them.
OTHER_NAMES = {
    "title": ("title", "(?:item|prod(?:uct)?|movie|article)?(?:title|name)"),
    "rating": ("rating|stars|overall",),
    "quantity": ("quantity|qty",),
    "price": ("(?:unit)?price",),
}
# A nested column that belongs to one of these is not the event's own, as in device.category.
_OTHERS = r"(?:device|geo|app|context|traffic\w*|user\w*)\..*"


def named_like(ours: str, columns: Iterable[str]) -> list[str]:
    """Returns those of `columns` whose names are likeliest to mean our column `ours`."""
    columns = list(columns)
    inner = [name for name in columns if "." in name and not re.fullmatch(_OTHERS, name)]
    spellings = [(name, name.replace(".", "")) for name in columns]
    for pattern in (NAMES | OTHER_NAMES)[ours]:
        for names in (spellings, [(name, name.rpartition(".")[2]) for name in inner]):
            if found := [name for name, text in names if re.fullmatch(pattern, plain(text))]:
                return found
    return []
