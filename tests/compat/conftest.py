import pytest

from tests.compat import release


@pytest.fixture(scope="session", autouse=True)
def released(tmp_path_factory):
    """The released commit's files."""
    try:
        return release.extract(tmp_path_factory.mktemp("released") / "tree")
    except release.MissingReleaseError as error:
        pytest.exit(str(error), returncode=1)


@pytest.fixture(scope="session")
def today(released, tmp_path_factory):
    """The same files around today's product."""
    return release.with_todays_product(release.extract(tmp_path_factory.mktemp("today") / "tree"))
