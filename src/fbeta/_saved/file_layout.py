"""How the command read the file that a rule was tuned on, so that `fbeta apply` reads alike."""

from msgspec import Struct


class FileLayout(Struct, forbid_unknown_fields=True, frozen=True, omit_defaults=True):
    """The choices that were made in reading the tuning scores."""
