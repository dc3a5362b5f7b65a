package usage

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"
)

// Options says what a Recorder records, and where.
type Options struct {
	// Dir is the attempt's folder. The file is Path(Dir, Node), with mode 0600.
	Dir       string
	Node      string
	Processes Processes
	// GPUs returns the latest readings, and must not block. It may be nil.
	GPUs func() []GPUSample
}

// Recorder samples in the background: every second at first, and later every five. It writes its
// file after a few seconds, then less and less often, down to every five minutes. Where there is no
// /proc it records no CPU or memory.
type Recorder struct {
	stop     chan struct{}
	stopOnce sync.Once
	done     chan struct{}
	err      error // of the last write; set before done is closed
}

// Start starts recording, and returns at once. Call it just before the processes start.
func Start(options Options) *Recorder {
	return start(options, func(file *File) error { return write(Path(options.Dir, options.Node), file) })
}

func start(options Options, write func(*File) error) *Recorder {
	r := &Recorder{stop: make(chan struct{}), done: make(chan struct{})}
	c := &census{Processes: options.Processes, proc: "/proc"}
	// What the ancestor's earlier children used is not this attempt's.
	if ancestor, ok := parseStat(c.read(c.ancestor, "stat")); ok {
		c.members = map[int]process{c.ancestor: ancestor}
	}
	// Only the newest file waits for a slow disk, and sampling goes on meanwhile.
	files := make(chan *File, 1)
	go r.sample(c, newHistory(options.Node, time.Now()), options.GPUs, files)
	go func() {
		for file := range files {
			r.err = write(file)
		}
		close(r.done)
	}()
	return r
}

// Stop takes a last sample, and waits at most patience for the file to be written. Its error is only
// worth a line in a log. It can be called again, to wait longer.
func (r *Recorder) Stop(patience time.Duration) error {
	r.stopOnce.Do(func() { close(r.stop) })
	select {
	case <-r.done:
		return r.err
	case <-time.After(patience):
		return errors.New("the usage file is still being written")
	}
}

func (r *Recorder) sample(c *census, h *history, gpus func() []GPUSample, files chan *File) {
	defer close(files)
	nextWrite := 3 * time.Second
	timer := time.NewTimer(interval(0, 0))
	defer timer.Stop()
	for final := false; !final; {
		select {
		case <-timer.C:
		case <-r.stop:
			final = true
		}
		var samples []GPUSample
		if gpus != nil {
			samples = gpus()
		}
		used := c.take()
		age := time.Since(h.file.Start)
		h.add(age, used, samples)
		if final || age >= nextWrite {
			select {
			case <-files:
			default:
			}
			files <- h.snapshot(final)
			nextWrite = age + min(age, 5*time.Minute)
		}
		timer.Reset(interval(age, len(c.members)))
	}
}

// interval is the time to the next sample. It starts short, so that a short job has some samples, and grows with the
// number of processes, to bound the cost.
func interval(age time.Duration, processes int) time.Duration {
	return max(min(age/3, 5*time.Second), 250*time.Millisecond, time.Duration(processes)*25*time.Millisecond)
}

// A history turns samples into a File.
type history struct {
	file File
	age  time.Duration
	node series
	gpus []*series // parallel to file.GPUs
}

func newHistory(node string, start time.Time) *history {
	return &history{file: File{Version: version, Node: node, Start: start, CPUs: runtime.NumCPU()}}
}

func (h *history) add(age time.Duration, used reading, samples []GPUSample) {
	span := Span{age.Seconds(), max(age-h.age, time.Millisecond).Seconds()}
	h.age = age
	h.file.CPUSeconds += used.cpuSeconds
	h.file.PeakMemory = max(h.file.PeakMemory, used.peak)
	// CPU time comes in ticks, which over a very short span would look like many cores.
	h.node.add(span, new(used.cpuSeconds/max(span.Seconds, 0.2)), new(float64(used.memory)))
	for _, sample := range samples {
		i := slices.IndexFunc(h.file.GPUs, func(g GPU) bool { return g.UUID == sample.UUID })
		if i < 0 {
			i = len(h.gpus)
			h.file.GPUs = append(h.file.GPUs, GPU{UUID: sample.UUID, Name: sample.Name})
			h.gpus = append(h.gpus, &series{})
		}
		h.file.GPUs[i].MemoryTotal = max(h.file.GPUs[i].MemoryTotal, sample.MemoryTotal)
		h.gpus[i].add(span, sample.Utilization, sample.Memory, sample.Power, sample.Temperature)
	}
}

// snapshot returns a File that shares nothing with h.
func (h *history) snapshot(final bool) *File {
	file := h.file
	file.Start, file.End = h.file.Start.UTC(), h.file.Start.Add(h.age).UTC()
	file.Final, file.CPUSeconds, file.GPUs = final, round(file.CPUSeconds), slices.Clone(file.GPUs)
	for _, b := range h.node.buckets {
		file.Points = append(file.Points, Point{b.span(), *b.sums[0].stat(), *b.sums[1].stat()})
	}
	for i, s := range h.gpus {
		for _, b := range s.buckets {
			point := GPUPoint{b.span(), b.sums[0].stat(), b.sums[1].stat(), b.sums[2].stat(), b.sums[3].stat()}
			file.GPUs[i].Points = append(file.GPUs[i].Points, point)
		}
	}
	return &file
}
