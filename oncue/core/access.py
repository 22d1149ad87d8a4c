"""Who is calling, and what their key's roles allow."""

from dataclasses import dataclass
from enum import StrEnum

from oncue.core.errors import Forbidden


class Role(StrEnum):
    CHAT = "chat"
    BACKEND = "backend"
    APPROVE = "approve"
    ADMIN = "admin"


@dataclass(frozen=True)
class Caller:
    name: str
    roles: frozenset[Role]
    is_model: bool = False  # a chat model chooses what is sent, so no role makes it trusted

    def has(self, *roles: Role) -> bool:
        return not self.roles.isdisjoint({*roles, Role.ADMIN})

    def need(self, *roles: Role) -> None:
        if not self.has(*roles):
            raise Forbidden(f"This needs a key with the {' or '.join(roles)} role.")

    @property
    def trusted(self) -> bool:
        return self.has(Role.BACKEND) and not self.is_model

    def sees(self, owner: str | None) -> bool:
        return owner == self.name or Role.CHAT not in self.roles or self.has(Role.BACKEND)


ADMIN = Caller("ONCUE_API_KEY", frozenset({Role.ADMIN}))
