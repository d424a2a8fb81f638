"""Takes unavailable items out of what serves, whatever else becomes of a round."""

from intentrec.components.logs.items import Items, read_items
from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.history import refresh_metrics
from intentrec.components.output.locks import serving_lock
from intentrec.components.output.versions import publish, restorable_versions
from intentrec.components.runtime import files
from intentrec.schemas.config import Config
from intentrec.schemas.signatures import unavailable_as_text


def take_down(folder: OutputFolder, config: Config) -> Items:
    """Records the unavailable items, and publishes the serving model again if its list differs.

    Returns the items table of `config`, which it had to read.
    """
    items = read_items(config)
    listed = unavailable_as_text(items.unavailable)
    with serving_lock(folder.path):
        if listed != folder.unavailable():
            files.replace_text(folder.unavailable_path, listed)
        version, models = folder.now_serving().version, restorable_versions(folder)
        if version in models and folder.unavailable_in(version) != listed:
            publish(folder, folder.version_path(version), models[version], replaces=version)
            refresh_metrics(folder)
    return items
