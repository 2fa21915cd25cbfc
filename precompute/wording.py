"""Quantities as people say them."""


def duration(seconds: float) -> str:
    for unit, size, limit in (("s", 1, 90), ("min", 60, 120), ("h", 3600, 72)):
        if seconds < size * limit:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds / 86_400:,.0f} days"


def disk_size(size: float) -> str:
    unit, scale = next(((unit, scale) for unit, scale in (("TB", 1e12), ("GB", 1e9)) if size >= scale), ("MB", 1e6))
    return f"{size / scale:,.1f} {unit}"


def rounded(value: float | None, digits: int = 3) -> str:
    return "none" if value is None or value != value else f"{value:.{digits}f}"
