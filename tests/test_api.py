from .api import LISTING, MEMBERS, exported, lines


def test_the_public_api_is_what_is_listed():
    """Released lines may only be added to."""
    assert list(lines()) == LISTING.read_text(encoding="utf-8").splitlines()


def test_the_reference_has_every_exported_name():
    assert set(exported()) == {*MEMBERS, "explore_plugins.hookimpl"}
