"""The released commits, and the cases that each of them can run."""

FIRST, SECOND = RELEASES = "36241df", "40437ed"


class Cases(dict):
    """Cases by name. Each runs under the release that added it, and all later ones."""

    def __init__(self, first):
        super().__init__()
        self.added_in = {}
        self.add(FIRST, first)

    def add(self, release, cases):
        assert not self.keys() & cases.keys(), "two cases have one name"
        self.update(cases)
        self.added_in |= dict.fromkeys(cases, release)

    def of(self, release):
        known = RELEASES[: RELEASES.index(release) + 1]
        return {name: self[name] for name in self if self.added_in[name] in known}

    def runs(self):
        """List the pairs of a release and a name, to parametrize a test."""
        return [(release, name) for release in RELEASES for name in self.of(release)]
