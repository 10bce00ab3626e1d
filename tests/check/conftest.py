import pytest

from tests.check.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def pinned(project):
    """A project whose baseline has just been written."""
    project.checks(baseline="baseline.json")
    assert project.check("--update").exit_code == 0
    return project
