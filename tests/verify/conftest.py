from tests.live.conftest import api

__all__ = ["api"]
