"""The `sandbox` key of the settings and of an agent."""

from elsabro.model.values import Config


class SandboxSettings(Config, frozen=True, omit_defaults=True):
    """What is added to the default rules. A path may begin with `~`, or lie in the checkout."""

    write: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    """Paths to show although they are hidden by default."""
    hide: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    """Variables to pass although they look like secrets. A name may hold `*`."""

    def __post_init__(self) -> None:
        for key in self.__struct_fields__:
            if any(not entry or "\0" in entry for entry in getattr(self, key)):
                raise ValueError(f"`{key}` has an entry that is empty or holds a null character")

    def __add__(self, other: "SandboxSettings") -> "SandboxSettings":
        return SandboxSettings(
            self.write + other.write,
            self.read + other.read,
            self.hide + other.hide,
            self.env + other.env,
        )
