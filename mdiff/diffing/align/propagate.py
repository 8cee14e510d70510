"""Growing a matching along edges. Each move looks around one pair; a bolder one waits until the safer are spent."""

from collections.abc import Callable, Hashable, Iterable
from functools import cache, partial

from mdiff.diffing.align import evidence, likeness
from mdiff.diffing.align.likeness import Pair, alike, family, is_commutative, kind_key, signature
from mdiff.diffing.align.matching import Matching
from mdiff.diffing.normalise.steps import Step, producers

LONGEST_SKIP = 4  # unmatched steps that may lie between two pairs and still be stepped over

Key = Callable[[Step], Hashable]
Steps = list[Step]


class Propagator:
    def __init__(self, matching: Matching) -> None:
        self._matching, self._partner = matching, matching.partner
        self._ties: list[tuple[Steps, Steps]] = []
        self._awaited: Callable[[Step], Steps] = cache(lambda step: list(producers(step)))
        self._known_sources: dict[Step, int] = {}
        self._safe: list[Callable[[Step, Step], None]] = [
            partial(self._forward, signature),
            partial(self._backward, signature),
        ]
        self._bold: list[Callable[[Step, Step], None]] = [
            partial(self._forward, kind_key),
            partial(self._loosely_forward, signature),
            partial(self._skip, _users),
            partial(self._skip, producers),
            partial(self._backward, kind_key),
            partial(self._forward, family),
            partial(self._loosely_forward, kind_key),
            partial(self._backward, family),
            partial(self._loosely_forward, family),
        ]
        self._done = [0] * (len(self._safe) + len(self._bold))  # per move, the pairs that it has looked around
        around = likeness.Neighbourhoods()
        self._tie_breakers: list[Key] = [
            likeness.settings,
            likeness.scalars,
            *(partial(around, reach=reach) for reach in (1, -1, 2, -2, 3, 4, 6, 9)),
            lambda step: tuple(stamp for node in step.nodes for stamp in node.stamps) or None,
        ]

    def propagate(self, boldly: bool) -> None:
        moves, pairs, done = self._safe + self._bold * boldly, self._matching.pairs, self._done
        most = min(len(self._matching.a.steps), len(self._matching.b.steps))
        level = 0
        while (found := len(pairs)) < most:
            if level == len(moves):
                if not (boldly and self._force_tie()):
                    return
            elif done[level] < found:
                done[level] += 1
                moves[level](*pairs[done[level] - 1])
            else:
                level += 1
            if len(pairs) > found:
                level = 0

    def _forward(self, key: Key, a: Step, b: Step) -> None:
        """Users whose operands all correspond."""
        partner = self._partner
        ours = [user for user in a.users if user not in partner]
        if not ours:
            return
        theirs = [user for user in b.users if user not in partner]
        if len(ours) == 1 == len(theirs) and len(ours[0].inputs) == 1 == len(theirs[0].inputs):
            if key(ours[0]) == key(theirs[0]) and ours[0].inputs[0].port == theirs[0].inputs[0].port:
                self._matching.add(ours[0], theirs[0], "structure")
            return
        sources = {user: self._sources(user, True) for user in ours} | {u: self._sources(u, False) for u in theirs}
        self._choose(ours, theirs, lambda step: sources[step] and (key(step), sources[step]))

    def _sources(self, step: Step, of_a: bool) -> Hashable:
        """Its operands in terms of B's steps; None until all are matched. Asked once for each of maybe thousands."""
        awaited = self._awaited(step)
        while awaited and awaited[-1] in self._partner:
            awaited.pop()
        if not awaited and step not in self._known_sources:
            found = [((self._partner[edge.step] if of_a else edge.step).order, edge.port) for edge in step.inputs]
            self._known_sources[step] = hash(tuple(sorted(found) if is_commutative(step) else found))
        return self._known_sources.get(step)

    def _backward(self, key: Key, a: Step, b: Step) -> None:
        if is_commutative(a) or is_commutative(b) or len(a.inputs) != len(b.inputs):
            ours, theirs = (self._matching.unmatched(dict.fromkeys(producers(step))) for step in (a, b))
            self._choose(ours, theirs, key)
            return
        for x, y in zip(producers(a), producers(b)):
            if x not in self._partner and y not in self._partner and key(x) == key(y):
                self._matching.add(x, y, "structure")

    def _loosely_forward(self, key: Key, a: Step, b: Step) -> None:
        """Users that share this operand, whatever their others are."""
        self._choose(self._matching.unmatched(a.users), self._matching.unmatched(b.users), key)

    def _skip(self, onward: Callable[[Step], Iterable[Step]], a: Step, b: Step) -> None:
        """The nearest like steps beyond some that were added, removed or replaced."""
        rings = [self._rings(step, onward) for step in (a, b)]
        for far in range(max(map(len, rings))):
            for near in range(far + 1):
                places = [(i, j) for i, j in {(near, far), (far, near)} if i < len(rings[0]) and j < len(rings[1])]
                choices = [likeness.unique(rings[0][i], rings[1][j], signature) for i, j in places]
                if any(choices):
                    self._matching.add_all(max(choices, key=self._merit), "structure")
                    return

    def _merit(self, pairs: list[Pair]) -> tuple[int, list[str]]:
        """In how many ways their steps are alike. The rest only makes the choice the same whichever model is A."""
        ways = sum(key(a) == key(b) for a, b in pairs for key in self._tie_breakers)
        return ways + len(pairs), sorted(repr(signature(a)) for a, _ in pairs)

    def _rings(self, start: Step, onward: Callable[[Step], Iterable[Step]]) -> list[Steps]:
        rings, seen = [[start]], {start}
        while rings[-1] and len(rings) <= LONGEST_SKIP + 1:
            ring = dict.fromkeys(step for last in rings[-1] for step in onward(last) if step not in seen)
            rings.append(self._matching.unmatched(ring))
            seen.update(ring)
        return rings[1:]

    def _choose(self, a: Steps, b: Steps, key: Key) -> None:
        if not a or not b:
            return
        for ours, theirs in alike(a, b, key):
            if len(ours) == 1 == len(theirs):
                self._matching.add(ours[0], theirs[0], "structure")
            else:
                self._break_tie(ours, theirs)

    def _break_tie(self, a: Steps, b: Steps) -> None:
        matching = self._matching
        matching.add_all(evidence.by_weights(matching.samples, a, b), "weights")
        for key in self._tie_breakers:
            a, b = matching.unmatched(a), matching.unmatched(b)
            if len(a) * len(b) <= 1:
                matching.add_all(zip(a, b), "structure")
                return
            matching.add_all(likeness.unique(a, b, key), "structure")
        self._ties.append((a, b))

    def _force_tie(self) -> bool:
        """Between steps that nothing else tells apart: equal names, and failing that the order in the file."""
        while self._ties:
            a, b = map(self._matching.unmatched, self._ties.pop())
            if a and b:
                groups = [*alike(a, b, evidence.plain_name)] or [*alike(a, b, likeness.settings)] or [(a, b)]
                for ours, theirs in groups:
                    self._matching.add_all(zip(ours, theirs), "structure")
                self._ties.append((a, b))
                return True
        return False


def _users(step: Step) -> Iterable[Step]:
    return step.users
