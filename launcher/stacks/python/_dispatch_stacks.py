"""Gives this process's stacks to dispatch, with no tracing and without interrupting any thread of the program.

One thread sleeps in sigwait. dispatch finds it by its name, which also says where its pipe is, and sends signals
to that thread alone. ASK has it write the stacks once it holds the interpreter's lock. FORCE is for a program that
keeps the lock inside native code: faulthandler then writes them without it.
"""
import _signal  # signal and threading would add milliseconds to every start
import _thread
import faulthandler
import os
import sys
from _thread import allocate_lock, start_new_thread  # before gevent can replace them

ASK, FORCE = 59, 58  # real-time signals, as in ask_linux.go

pipe = inode = -1


def install() -> None:
    # With more threads this is a second copy of the hook, a subinterpreter, or a Python inside another program.
    if count_threads() == 1 and _signal.getsignal(FORCE) == _signal.SIG_DFL:
        start()
        os.register_at_fork(before=hide_fork_warning, after_in_child=restart)


def count_threads() -> int:
    return len(os.listdir("/proc/self/task"))


def start() -> None:
    global pipe, inode
    reader, pipe = os.pipe()
    os.close(reader)  # dispatch opens its own through /proc
    os.set_blocking(pipe, False)
    inode = os.fstat(pipe).st_ino
    faulthandler.register(FORCE, pipe, all_threads=True)
    started = allocate_lock()
    started.acquire()
    # The thread inherits this mask, and so never takes a signal that is meant for the program.
    mask = _signal.pthread_sigmask(_signal.SIG_SETMASK, [n for n in range(1, 65) if n not in (32, 33, FORCE)])
    try:
        start_new_thread(serve, (started,))
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
    started.acquire(timeout=5)


def restart() -> None:
    """Gives a forked child, such as a data loader, a thread and a pipe of its own."""
    try:
        if os.fstat(pipe).st_ino == inode:  # the program may have closed it, and used the number again
            os.close(pipe)
        if not _signal.getsignal(FORCE):
            start()
    except Exception:
        pass


def hide_fork_warning() -> None:
    """Python warns of a fork in a process with threads. This thread holds no lock, and is no reason for that."""
    try:
        if sys.version_info >= (3, 12) and count_threads() == 2:
            import warnings

            warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    except Exception:
        pass


def serve(started: "_thread.LockType") -> None:
    try:
        if pipe <= 0xFFF:
            with open("/proc/thread-self/comm", "wb", buffering=0) as name:
                name.write(b"stacks:%03x%05x" % (pipe, inode & 0xFFFFF))
    except OSError:
        return
    finally:
        started.release()
    while True:
        try:
            _signal.sigwait([ASK])
        except InterruptedError:
            continue
        try:
            if os.fstat(pipe).st_ino == inode:
                faulthandler.dump_traceback(pipe, all_threads=True)
                os.write(pipe, ("\nend %s\n" % rank()).encode())
        except Exception:
            pass  # dispatch has stopped reading


def rank() -> str:
    """Returns the rank, which a program that starts its own processes has not put in their first environment."""
    try:
        return str(sys.modules["torch.distributed"].get_rank())
    except Exception:
        return os.environ.get("RANK", "")
