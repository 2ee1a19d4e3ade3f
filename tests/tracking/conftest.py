import pytest

from lvmesh.anatomy.heart import Heart
from lvmesh.model.file import load_model
from lvmesh.phantom.views import generate_viewed_phantom
from lvmesh.tracking.long_axis import ShortAxis, track_views
from lvmesh.tracking.slices import track_slices
from lvmesh.tracking.valve import bound_heart


@pytest.fixture(scope="session")
def viewed():
    """ED is frame 0 and ES frame 5. The base lies 4 mm from where whole slices would put it."""
    return generate_viewed_phantom(
        frames=14, view_frames=(14, 18, 12), view_shift_mm=6, base_offset_mm=4, seed=7
    )


@pytest.fixture(scope="session")
def sliced(viewed):
    return viewed.build_sliced_ventricle()


@pytest.fixture(scope="session")
def track_against_stack(viewed, sliced):
    """Return a function that tracks any views against the phantom's stack."""
    stack = ShortAxis(viewed.cine, sliced, (0, 5))
    return lambda views: track_views(views, load_model().long_axis, stack=stack)


@pytest.fixture(scope="session")
def long_axis(viewed, track_against_stack):
    return track_against_stack(viewed.views)


@pytest.fixture(scope="session")
def bounded(sliced, long_axis):
    return bound_heart(Heart(sliced), long_axis).left


@pytest.fixture(scope="session")
def tracks(viewed, bounded):
    return track_slices(viewed.cine, bounded, cyclic=True)
