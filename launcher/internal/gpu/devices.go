// Package gpu knows which GPUs a node's agent was given, and watches their health.
//
// An agent uses it in this order:
//
//	devices := gpu.Visible(os.LookupEnv, local)
//	monitor, err := gpu.Start(ctx, gpu.Options{...})  // before the workers; check monitor.Fault() too
//	defer monitor.Close()
//	finding := <-monitor.Findings()                   // while they run: log it, and stop them if it is a Fault
//	fault := monitor.Check(ctx)                       // after one fails: was it the hardware?
//	suspicion := monitor.Suspicion()                  // if not for sure: may it have been?
//
// The driver is only ever called by a child process, the probe, because a sick GPU can hang a call
// beyond SIGKILL or crash the caller.
package gpu

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	cudaVariable = "CUDA_VISIBLE_DEVICES"
	rocrVariable = "ROCR_VISIBLE_DEVICES"
)

// Devices are the GPUs and MIG devices that a process may use.
type Devices struct {
	// IDs are as the environment gives them: indices, GPU- UUIDs or MIG- UUIDs.
	IDs []string
	AMD bool

	// unrestricted says that no variable limits the process to IDs.
	unrestricted bool
	// relative names the variables that count within ROCR_VISIBLE_DEVICES.
	relative []string
}

// Visible reads the devices from the environment, and calls no driver. Where no variable names any,
// a process that has the machine to itself gets all of NVIDIA's, and a scheduler's job gets none.
func Visible(lookup func(string) (string, bool), wholeMachine bool) Devices {
	return visible(lookup, wholeMachine, "/dev")
}

func visible(lookup func(string) (string, bool), wholeMachine bool, dev string) Devices {
	exists := func(name string) bool {
		_, err := os.Stat(filepath.Join(dev, name))
		return err == nil
	}
	cuda, hasCUDA := lookup(cudaVariable)
	rocr, hasROCR := lookup(rocrVariable)
	switch {
	// Unless gres.conf says which vendor's the GPUs are, Slurm sets every vendor's variable.
	case hasROCR && (!hasCUDA || exists("kfd") && !exists("nvidiactl")):
		d := Devices{IDs: parseIDs(rocr), AMD: true}
		for _, name := range []string{cudaVariable, "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"} {
			if _, ok := lookup(name); ok {
				d.relative = append(d.relative, name)
			}
		}
		return d
	case hasCUDA:
		return Devices{IDs: parseIDs(cuda)}
	}
	d := Devices{unrestricted: true}
	if wholeMachine {
		files, _ := filepath.Glob(filepath.Join(dev, "nvidia[0-9]*"))
		for i := range files {
			d.IDs = append(d.IDs, strconv.Itoa(i))
		}
	}
	return d
}

// parseIDs stops at the first item that names no device, as CUDA does: -1 and NoDevFiles mean none.
func parseIDs(list string) []string {
	var ids []string
	for id := range strings.SplitSeq(list, ",") {
		id = strings.TrimSpace(id)
		if _, isIndex := index(id); !isIndex && !strings.HasPrefix(id, "GPU-") && !isMIG(id) || slices.Contains(ids, id) {
			break
		}
		ids = append(ids, id)
	}
	return ids
}

func index(id string) (int, bool) {
	n, err := strconv.ParseUint(id, 10, 16)
	return int(n), err == nil
}

func isMIG(id string) bool { return strings.HasPrefix(id, "MIG-") }

// MIG returns how many of the devices are MIG devices. CUDA uses only the first one that it sees.
func (d Devices) MIG() int {
	n := 0
	for _, id := range d.IDs {
		if isMIG(id) {
			n++
		}
	}
	return n
}

// Only returns the NAME=value entries with which a process sees IDs[i] and no other device.
func (d Devices) Only(i int) []string {
	if !d.AMD {
		return []string{cudaVariable + "=" + d.IDs[i]}
	}
	entries := []string{rocrVariable + "=" + d.IDs[i]}
	for _, name := range d.relative {
		entries = append(entries, name+"=0")
	}
	return entries
}

// pick returns for each whole GPU among ids its place in uuids, or -1 if it is not there. uuids are
// the GPUs that the driver lets this process see, in its order, with "" for one that does not answer.
func pick(ids, uuids []string) []int {
	places := make([]int, len(ids))
	for i, id := range ids {
		place, isIndex := index(id)
		switch {
		case !isIndex:
			// CUDA accepts the start of a UUID. An old MIG name is MIG-GPU-uuid/instance/instance.
			prefix, _, _ := strings.Cut(strings.TrimPrefix(id, "MIG-"), "/")
			place = slices.IndexFunc(uuids, func(uuid string) bool { return strings.HasPrefix(uuid, prefix) })
		case len(uuids) == len(ids) && slices.ContainsFunc(ids, func(id string) bool { n, _ := index(id); return n >= len(uuids) }):
			// A device cgroup has renumbered the GPUs from 0, and the variable has the node's numbers.
			place = i
		case place >= len(uuids):
			place = -1
		}
		places[i] = place
	}
	return places
}
