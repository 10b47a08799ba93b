"""`--lower-is-positive` beside a saved rule or calibration."""


def check_saved_direction(name: str, saved: bool, flagged: bool | None) -> None:
    """A saved file knows its direction: the flag may repeat it, but not contradict it."""
    if flagged and not saved:
        raise ValueError(
            f"{name} was made for scores where higher is positive; leave out "
            "--lower-is-positive, or make it again with that flag"
        )
