"""Which frames the smoother sees around each."""

from itertools import count

import pytest

from bksvd_cli.restore.denoise.drafts import Draft, Helped, surroundings


def numbered(kinds):
    """S starts a scene, f follows in it, and a dash stands alone."""
    for number, kind in zip(count(), kinds):
        yield Draft(None, number, helped=None if kind == "-" else Helped(*[None] * 3, kind == "f"))


@pytest.mark.parametrize(
    ("kinds", "wanted"),
    [
        ("Sffffff", "21012 10123 01234 12345 23456 34565 45654"),
        ("Sf", "01010 10101"),
        ("SffSf", "21012 10121 01210 34343 43434"),
        ("-Sff--", "0 32123 21232 12321 4 5"),
    ],
)
def test_scenes_are_mirrored_at_their_ends_and_never_mixed(kinds, wanted):
    found = ["".join(str(d.values) for d in each) for each in surroundings(numbered(kinds))]
    assert found == wanted.split()


def test_a_frame_waits_for_two_more_at_most():
    drafts = numbered("S" + 99 * "f")
    assert next(surroundings(drafts))[2].values == 0
    assert next(drafts).values == 3
