from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
REXEC = ROOT / "target/release/rexec"


def package(pattern):
    """One of the files that scripts/package.sh has made."""
    [file] = (ROOT / "target/dist").glob(pattern)
    return file
