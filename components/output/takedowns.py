"""Takes unavailable items out of what serves, whatever else becomes of a round."""

from intentrec.components import files
from intentrec.components.logs.items import read_items
from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.history import refresh_metrics
from intentrec.components.output.locks import serving_lock
from intentrec.components.output.versions import publish, restorable_versions
from intentrec.schemas.config import Config
from intentrec.schemas.signatures import unavailable_as_text


def take_down(folder: OutputFolder, config: Config) -> None:
    """Records the list, and publishes the serving model again if it has another."""
    listed = unavailable_as_text(read_items(config).unavailable)
    with serving_lock(folder.path):
        if listed != folder.unavailable():
            files.replace_text(folder.unavailable_path, listed)
        version, models = folder.now_serving().version, restorable_versions(folder)
        if version in models and folder.unavailable_in(version) not in (listed, None):
            publish(folder, folder.version_path(version), models[version], replaces=version)
            refresh_metrics(folder)
