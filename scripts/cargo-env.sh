# shellcheck shell=bash
# For every build that scripts make, so that none undoes another's work.

# The module serves every Python, so it is built against none.
export PYO3_NO_PYTHON=1 PYO3_BUILD_EXTENSION_MODULE=1
