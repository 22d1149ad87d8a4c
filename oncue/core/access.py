"""Who is calling, and what their key's roles allow."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from oncue.core.errors import Forbidden


class Role(StrEnum):
    CHAT = "chat"
    BACKEND = "backend"
    APPROVE = "approve"
    METRICS = "metrics"
    ADMIN = "admin"


@dataclass(frozen=True)
class Caller:
    name: str
    roles: frozenset[Role]
    is_model: bool = False  # a chat model chooses what is sent, so no role makes it trusted

    def has(self, *roles: Role) -> bool:
        return Role.ADMIN in self.roles or not self.roles.isdisjoint(roles)

    def need(self, *roles: Role) -> None:
        if not self.has(*roles):
            raise Forbidden(f"This needs a key with the {' or '.join(roles)} role.")

    @cached_property
    def trusted(self) -> bool:
        return self.has(Role.BACKEND) and not self.is_model

    @cached_property
    def is_staff(self) -> bool:
        """Whoever approves or makes a call must see all of its arguments."""
        return self.has(Role.BACKEND, Role.APPROVE)

    @cached_property
    def confined_to(self) -> str | None:
        """The owner of the only conversations that it may see, if it may not see all."""
        everywhere = self.has(Role.BACKEND) or (self.has(Role.APPROVE) and Role.CHAT not in self.roles)
        return None if everywhere else self.name

    @property
    def oversees(self) -> bool:
        return self.confined_to is None

    def sees(self, owner: str | None) -> bool:
        return self.confined_to in (None, owner)

    def need_overview(self, *roles: Role) -> None:
        self.need(*roles or (Role.APPROVE, Role.BACKEND))
        if not self.oversees:
            raise Forbidden("This needs a key that may see every conversation.")


ADMIN = Caller("ONCUE_API_KEY", frozenset({Role.ADMIN}))
