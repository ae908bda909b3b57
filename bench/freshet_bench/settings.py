"""What one run was asked to do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    binary: str
    scale: float
    memory: str
    rounds: int
    orders_changed: int
    queries: dict[str, str]
