"""What a walk of a plan is to find."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensorbn.planning.plan import Scope


class Question(NamedTuple):
    """One of `output`, `wanted`, `decided` and `slopes`. With none, only the total: P(evidence)."""

    output: Scope = ""
    """The joint over these variables."""
    wanted: Sequence[Scope] = ""
    """The marginal over each of these scopes, all within some input's. A string has one for each variable."""
    decided: Scope = ""
    """States for these variables: `draws` from the posterior, or the `ranks` most probable."""
    draws: int = 0
    ranks: int = 0
    slopes: bool = False
    """The derivative of the total's logarithm with respect to each input."""
    total: bool = False
    """The total must be P(evidence) itself, so no constant factor may be pruned from a posterior."""

    @property
    def results(self) -> Sequence[Scope]:
        """The scope of each distribution in the answer."""
        return (self.output,) if self.output else self.wanted

    @property
    def returns(self) -> bool:
        """Whether a second walk comes back down, and so needs the tables of the first."""
        return bool(self.wanted or self.decided or self.slopes)

    def without(self, dropped: Mapping[int, int | None]) -> "Question":
        """With some variables taken out, by a table for `str.translate`."""
        output, wanted, decided, draws, ranks, slopes, total = self
        if isinstance(wanted, str):
            wanted = wanted.translate(dropped)
        else:
            wanted = tuple(filter(None, dict.fromkeys(scope.translate(dropped) for scope in wanted)))
        return Question(
            output.translate(dropped), wanted, decided.translate(dropped), draws, ranks, slopes, total
        )
