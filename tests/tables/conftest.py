import pytest

from regsel_formula.tables import parts, text


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def small_pieces(monkeypatch):
    """A few hundred rows then behave as millions do: many blocks, many chunks, and a spool on disk."""
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 40)
    monkeypatch.setattr(parts, "CHUNK_CELLS", 400)
    monkeypatch.setattr(parts, "MEMORY_CELLS", 100)
