from tests.cli.conftest import write

__all__ = ["write"]
