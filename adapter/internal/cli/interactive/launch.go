package interactive

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/roots"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/link"
)

// serveBrief stands in for a supervisor, so that each launch train that is allowed gets the job's launch
// document and placeholders. The socket's folder keeps other users out. admit returns nil to refuse one, and
// else what to call when it has ended.
func serveBrief(brief link.Brief, admit func() (leave func())) (address string, stop func(), err error) {
	// TMPDIR may be too long for a socket's name, or on a disk that holds no sockets.
	dir, err := os.MkdirTemp("/tmp", "dispatch-shell-")
	if err != nil {
		return "", nil, fmt.Errorf("cannot listen for the launcher: %w", err)
	}
	address = filepath.Join(dir, "link")
	listener, err := net.Listen("unix", address)
	if err != nil {
		os.Remove(dir)
		return "", nil, fmt.Errorf("cannot listen for the launcher: %w", err)
	}
	go func() {
		for {
			accepted, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				// A launcher whose link closes kills its workers, so the link stays until that has ended.
				conn := link.NewConn(accepted)
				defer conn.Close()
				leave := admit()
				if leave == nil {
					return
				}
				defer leave()
				for open := conn.Send(brief) == nil; open; {
					open = conn.Receive(&link.Report{}) == nil
				}
			}()
		}
	}()
	return address, func() { listener.Close(); os.Remove(dir) }, nil
}

// rootKeeper returns serveBrief's admit. The shell has the checkpoint root while any of its launchers runs, so
// that a trial and a live run never save over each other.
func (v *visit) rootKeeper(ctx context.Context, checkpoint *launchfile.Checkpoint) func() (leave func()) {
	var mutex sync.Mutex
	launchers, release := 0, func() {}
	return func() func() {
		mutex.Lock()
		defer mutex.Unlock()
		if checkpoint != nil && launchers == 0 {
			var err error
			home := record.Home(filepath.Dir(filepath.Dir(v.dir)))
			if release, err = roots.NewLook(ctx).ClaimForShell(home, filepath.Base(v.dir), slurm.OwnJob(), checkpoint.Root); err != nil {
				v.notef("%v; 'dispatch shell --set launch.checkpoint.root=DIR' gives a shell a root of its own", err)
				return nil
			}
		}
		launchers++
		return func() {
			mutex.Lock()
			defer mutex.Unlock()
			if launchers--; launchers == 0 {
				release()
			}
		}
	}
}
