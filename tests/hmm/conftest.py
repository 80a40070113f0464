import pytest

from tensorbn.hmm import shapes


@pytest.fixture(autouse=True)
def coarse_tiles(request, monkeypatch):
    """Compiling takes nearly all the time, so small tiles are padded to one number of steps."""
    if "usual_tiles" not in request.fixturenames:
        monkeypatch.setattr(shapes, "FREE_TILE_ENTRIES", 2**15)


@pytest.fixture
def usual_tiles():
    """Tiles are padded as they are for users."""


@pytest.fixture
def windowed(monkeypatch):
    """Models made from here on cut even a sequence of a thousand steps into windows."""
    monkeypatch.setattr(shapes, "WHOLE_WORK", 0)
