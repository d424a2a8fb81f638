"""What an output folder records about itself."""

from pydantic import BaseModel

from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError

FORMAT = 1


class FolderRecord(BaseModel):
    """Its format, and what fixes its signatures, on which callers rely."""

    format: int = FORMAT
    context: list[str]
    k: int

    def constrain(self, config: Config) -> Config:
        """The settings with which a round keeps the signatures as they are."""
        if self.format > FORMAT:
            raise InputError("a later release of intentrec wrote this output folder. Upgrade.")
        wanted: dict[str, tuple[object, object]] = {"serving.k": (config.serving.k, self.k)}
        if config.data.context is not None:
            wanted["data.context"] = (sorted(config.context), sorted(self.context))
        for name, (asked, fixed) in wanted.items():
            if asked != fixed:
                raise InputError(
                    f"{name} is {asked}, but this output folder serves {fixed}. A change would "
                    "break its callers, so give the new signature a new folder."
                )
        data = config.data.model_copy(update={"context": self.context})
        return config.model_copy(update={"data": data})
