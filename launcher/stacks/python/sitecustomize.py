# dispatch puts this folder on PYTHONPATH. Every version of Python must be able to run this file.
import os
import sys

here = os.path.dirname(os.path.abspath(__file__))
try:
    if sys.version_info >= (3, 7):
        import _dispatch_stacks

        _dispatch_stacks.install()
except Exception:
    pass  # the program matters more than its stacks

# Leave the path as it would have been, and run the sitecustomize that this one hides. If there is none, site
# expects the ImportError. Python 2 empties a module that nothing refers to.
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
this = sys.modules.pop("sitecustomize")
import sitecustomize
