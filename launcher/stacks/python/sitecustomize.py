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

# "/." says that the job had no PYTHONPATH. A script's PYTHONPATH=$PYTHONPATH:src would then have made an empty entry,
# which is the present folder, and many programs import from there without knowing why they can. Other ways of adding
# to the variable make no such entry, so the folder comes last, where it hides nothing.
entries = os.environ.get("PYTHONPATH", "").split(":")
if len(entries) > 1 and here + "/." in entries and here in sys.path and os.getcwd() not in sys.path:
    sys.path.append(os.getcwd())

# Leave the path as it would have been, and run the sitecustomize that this one hides. If there is none, site
# expects the ImportError. Python 2 empties a module that nothing refers to.
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
this = sys.modules.pop("sitecustomize")
import sitecustomize
