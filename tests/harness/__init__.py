from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
REXEC = ROOT / "target/release/rexec"
# The small programs that read and change recordings, which scripts/test.sh builds.
EXAMPLES = REXEC.with_name("examples")


def package(pattern):
    """One of the files that scripts/package.sh has made."""
    [file] = (ROOT / "target/dist").glob(pattern)
    return file
