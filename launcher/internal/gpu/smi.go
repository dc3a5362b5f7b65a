package gpu

import (
	"errors"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// An smi reads the allocated devices through nvidia-smi, for builds without cgo. It sees no Xids.
type smi struct {
	ids []string
	// run returns nvidia-smi's output and exit code. Its error means that it did not run.
	run     func(args ...string) (string, int, error)
	devices []device // nil until listed
	// refused holds the queries that this version does not know.
	refused []string
}

// smiDriver runs nvidia-smi several times for a reading. Without persistence mode each run starts the
// driver anew, which takes seconds for each GPU.
func smiDriver(ids []string) driver {
	s := &smi{ids: ids}
	return func(working func()) reading {
		s.run = func(args ...string) (string, int, error) {
			defer working()
			return runSMI(args...)
		}
		return s.read()
	}
}

func runSMI(args ...string) (string, int, error) {
	output, err := exec.Command("nvidia-smi", args...).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return string(output), exit.ExitCode(), nil
	}
	return string(output), 0, err
}

// Some of nvidia-smi's exit codes, and what stands for death by a signal.
const (
	smiCrashed     = -1
	smiBadArgument = 2
	smiNotFound    = 6
	smiGPULost     = 15
)

const noHandle = "Unable to determine the device handle"

func (s *smi) read() reading {
	if s.devices == nil {
		if r := s.list(); r.troubled() {
			return r
		}
	}
	r := reading{Devices: slices.Clone(s.devices)}
	var uuids []string
	for _, d := range r.Devices {
		if uuid := d.gpu(); uuid != "" && !slices.Contains(uuids, uuid) {
			uuids = append(uuids, uuid)
		}
	}
	if len(uuids) == 0 {
		return r
	}
	s.query(&r, uuids, "--query-gpu=uuid,ecc.errors.uncorrected.volatile.total,memory.total,memory.used,utilization.gpu,power.draw,temperature.gpu",
		func(d *device, values []string) {
			if count, err := strconv.ParseUint(values[0], 10, 64); err == nil {
				d.ECC = &count
			}
			d.Sample.Power, d.Sample.Temperature = number(values[4], 1), number(values[5], 1)
			// The rest would be the whole GPU's, of which a MIG device has only a part.
			if total := number(values[1], 1<<20); d.Parent == "" && total != nil {
				d.Sample.MemoryTotal, d.Sample.Memory, d.Sample.Utilization = int64(*total), number(values[2], 1<<20), number(values[3], 1)
			}
		})
	s.query(&r, uuids, "--query-remapped-rows=gpu_uuid,remapped_rows.pending,remapped_rows.failure", func(d *device, values []string) {
		d.RemapPending, d.RemapFailed = values[0] == "1" || values[0] == "Yes", values[1] == "1" || values[1] == "Yes"
	})
	s.query(&r, uuids, "--query-gpu=uuid,gpu_recovery_action", func(d *device, values []string) {
		action := strings.ToLower(values[0])
		if !strings.HasPrefix(action, "[") && slices.ContainsFunc([]string{"reset", "reboot", "drain", "recover"},
			func(word string) bool { return strings.Contains(action, word) }) {
			d.Recovery = action
		}
	})
	return r
}

// gpu returns the UUID of the whole GPU that d is, or is a part of.
func (d device) gpu() string {
	if d.Parent != "" {
		return d.Parent
	}
	return d.Sample.UUID
}

// query asks about our GPUs alone, so that another job's lost GPU is not held against this one.
func (s *smi) query(r *reading, uuids []string, query string, take func(d *device, values []string)) {
	if slices.Contains(s.refused, query) || r.troubled() {
		return
	}
	args := []string{query, "--format=csv,noheader,nounits", "--id=" + strings.Join(uuids, ",")}
	output, code, err := s.run(args...)
	if code == smiCrashed {
		output, code, err = s.run(args...)
	}
	switch {
	case err != nil:
		return
	case code == smiBadArgument:
		s.refused = append(s.refused, query)
	case code == smiCrashed:
		r.Unanswered = "the GPU driver keeps crashing in nvidia-smi"
	case code == smiGPULost, code == smiNotFound && strings.HasPrefix(query, "--query-gpu"), strings.Contains(output, noHandle):
		r.Lost = fmt.Sprintf("a GPU is lost (nvidia-smi: %s)", complaint(output))
	}
	for line := range strings.Lines(output) {
		values := strings.Split(strings.TrimSpace(line), ", ")
		for i := range r.Devices {
			if d := &r.Devices[i]; len(values) == strings.Count(query, ",")+1 && values[0] == d.gpu() {
				take(d, values[1:])
				if strings.Contains(line, "GPU is lost") {
					d.Lost = isLost
				} else if strings.Contains(line, "GPU requires reset") {
					d.Lost = needsReset
				}
			}
		}
	}
}

// complaint returns the line of output that says what is wrong.
func complaint(output string) string {
	if i := strings.Index(output, noHandle); i >= 0 {
		output = output[i:]
	}
	line, _, _ := strings.Cut(strings.TrimSpace(output), "\n")
	return line
}

func number(text string, scale float64) *float64 {
	value, err := strconv.ParseFloat(text, 64)
	if value *= scale; err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return nil
	}
	return &value
}

// list finds our devices in lines such as
//
//	GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-5d5ba0d6)
//	  MIG 2g.10gb     Device  0: (UUID: MIG-c6d4f1ef)
func (s *smi) list() reading {
	output, code, err := s.run("-L")
	if err != nil {
		return reading{Absent: "this static build reaches NVML through nvidia-smi, which is not on PATH or does not run"}
	}
	var gpus, migs []device
	var uuids []string
	for line := range strings.Lines(output) {
		var d device
		text, rest, _ := strings.Cut(strings.TrimSpace(line), "(UUID: ")
		d.Sample.UUID = strings.TrimSuffix(rest, ")")
		switch words := strings.Fields(text); {
		case strings.Contains(line, noHandle):
			gpus, uuids = append(gpus, device{Lost: isLost}), append(uuids, "")
		case len(words) < 2 || rest == "":
		case words[0] == "GPU":
			d.Sample.Name = strings.Join(words[2:], " ")
			gpus, uuids = append(gpus, d), append(uuids, d.Sample.UUID)
		case words[0] == "MIG" && len(gpus) > 0:
			parent := gpus[len(gpus)-1].Sample
			d.Parent, d.Sample.Name = parent.UUID, parent.Name+" MIG "+words[1]
			migs = append(migs, d)
		}
	}
	switch {
	case len(gpus) > 0:
	case code == smiCrashed:
		return reading{Unanswered: "the GPU driver crashed in nvidia-smi"}
	case code == smiGPULost:
		return reading{Failure: fmt.Sprintf("the GPU driver cannot list the GPUs (nvidia-smi: %s)", complaint(output))}
	case len(s.ids) == 0, code != smiNotFound:
		return reading{Absent: fmt.Sprintf("NVML shows no GPU through nvidia-smi (%s)", complaint(output))}
	}
	if len(s.ids) == 0 {
		for i := range gpus {
			s.ids = append(s.ids, strconv.Itoa(i))
		}
	}
	for i, place := range pick(s.ids, uuids) {
		d := device{Missing: true}
		if j := slices.IndexFunc(migs, func(d device) bool { return strings.HasPrefix(d.Sample.UUID, s.ids[i]) }); j >= 0 {
			d = migs[j]
		} else if place >= 0 {
			d = gpus[place]
		}
		d.ID = s.ids[i]
		s.devices = append(s.devices, d)
	}
	return reading{}
}
