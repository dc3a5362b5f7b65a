package report

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/launcher/usage"
)

// bins is the resolution of a series.
const bins = 240

// Measure is the use of one resource.
type Measure struct {
	Peak float64 `json:"peak"`
	Mean float64 `json:"mean"`
	// Asked is what the job file asks for on each node, or what the device has.
	Asked *float64 `json:"asked"`
	// Series divides Usage.Seconds evenly. Null is a stretch without samples.
	Series []*float64 `json:"series,omitempty"`
}

// Usage is what a unit's attempts used, laid end to end. A measure without samples is null.
type Usage struct {
	Seconds float64 `json:"seconds"`
	// AttemptStarts are in seconds from the start of the series.
	AttemptStarts []float64 `json:"attemptStarts"`
	Memory        *Measure  `json:"memory"`    // bytes on the fullest node
	CPU           *Measure  `json:"cpu"`       // cores on the average node
	GPU           *Measure  `json:"gpu"`       // percent, over all GPUs
	GPUMemory     *Measure  `json:"gpuMemory"` // bytes on the fullest GPU
	// Phases divide the longest attempt in two, if its memory use changes much.
	Phases []Phase `json:"phases"`

	// busiestCPU is the most cores that any node used for a tenth of the time.
	busiestCPU     float64
	gpus, idleGPUs int // in the last attempt that had any
}

// Phase is a stretch of an attempt with its peak of memory.
type Phase struct {
	Seconds float64 `json:"seconds"`
	Memory  float64 `json:"memory"`
}

// readUsage returns the usage files of each attempt that has any, and why some could not be read.
func readUsage(run *record.Run, key record.Key, attempts []record.Attempt) (files [][]*usage.File, faults []string) {
	prefix, suffix, _ := strings.Cut(usage.Path("", "*"), "*")
	for _, attempt := range attempts {
		dir := run.AttemptDir(key, attempt.Number)
		names, err := record.Names(dir)
		if err != nil {
			faults = append(faults, err.Error())
		}
		var own []*usage.File
		for _, name := range names {
			if !strings.HasPrefix(name, prefix) || !strings.HasSuffix(name, suffix) {
				continue
			}
			if file, err := usage.Read(filepath.Join(dir, name)); err != nil {
				faults = append(faults, err.Error())
			} else if file.End.After(file.Start) {
				own = append(own, file)
			}
		}
		if own != nil {
			files = append(files, own)
		}
	}
	return files, faults
}

// A gauge gathers samples into bins.
type gauge struct {
	width             float64
	sum, weight, most [bins]float64
}

func (g *gauge) add(offset float64, span usage.Span, stat *usage.Stat) {
	if stat == nil {
		return
	}
	from, to := max(offset+span.At-span.Seconds, 0), offset+span.At
	for i := int(min(from/g.width, bins)); i < bins && float64(i)*g.width < to; i++ {
		if overlap := min(to, float64(i+1)*g.width) - max(from, float64(i)*g.width); overlap > g.width/1e6 {
			g.sum[i], g.weight[i], g.most[i] = g.sum[i]+stat.Mean*overlap, g.weight[i]+overlap, max(g.most[i], stat.Max)
		}
	}
}

// measure returns the series of the bins' peaks, or of their means.
func (g *gauge) measure(peaks bool) *Measure {
	m := &Measure{Series: make([]*float64, bins)}
	sum, weight := 0.0, 0.0
	for i := range bins {
		if g.weight[i] == 0 {
			continue
		}
		value := g.sum[i] / g.weight[i]
		if peaks {
			value = g.most[i]
		}
		m.Series[i] = new(math.Round(value*1000) / 1000)
		sum, weight, m.Peak = sum+g.sum[i], weight+g.weight[i], max(m.Peak, g.most[i])
	}
	if weight == 0 {
		return nil
	}
	m.Mean = sum / weight
	return m
}

func extent(files []*usage.File) (start time.Time, seconds float64) {
	start = slices.MinFunc(files, func(a, b *usage.File) int { return a.Start.Compare(b.Start) }).Start
	return start, slices.MaxFunc(files, func(a, b *usage.File) int { return a.End.Compare(b.End) }).End.Sub(start).Seconds()
}

func usageOf(attempts [][]*usage.File) *Usage {
	if len(attempts) == 0 {
		return nil
	}
	u := &Usage{Phases: []Phase{}}
	longest := 0.0
	for _, files := range attempts {
		_, seconds := extent(files)
		u.AttemptStarts, u.Seconds = append(u.AttemptStarts, u.Seconds), u.Seconds+seconds
		if seconds > longest {
			longest, u.Phases = seconds, phasesOf(files)
		}
	}
	width := u.Seconds / bins
	memory, cpu, gpu, gpuMemory := gauge{width: width}, gauge{width: width}, gauge{width: width}, gauge{width: width}
	var peak, gpuTotal int64
	for i, files := range attempts {
		start, _ := extent(files)
		gpus, idle := 0, 0
		for _, file := range files {
			offset := u.AttemptStarts[i] + file.Start.Sub(start).Seconds()
			peak, u.busiestCPU = max(peak, file.PeakMemory), max(u.busiestCPU, sustainedCPU(file.Points))
			for _, point := range file.Points {
				memory.add(offset, point.Span, &point.Memory)
				cpu.add(offset, point.Span, &point.CPU)
			}
			for _, device := range file.GPUs {
				for _, point := range device.Points {
					gpu.add(offset, point.Span, point.Utilization)
					gpuMemory.add(offset, point.Span, point.Memory)
				}
				gpus, gpuTotal = gpus+1, max(gpuTotal, device.MemoryTotal)
				if len(device.Points) > 0 && !slices.ContainsFunc(device.Points, func(p usage.GPUPoint) bool { return p.Utilization == nil || p.Utilization.Max >= 5 }) {
					idle++
				}
			}
		}
		if gpus > 0 {
			u.gpus, u.idleGPUs = gpus, idle
		}
	}
	u.Memory, u.CPU, u.GPU, u.GPUMemory = memory.measure(true), cpu.measure(false), gpu.measure(false), gpuMemory.measure(true)
	if u.Memory != nil {
		if u.Memory.Peak = max(u.Memory.Peak, float64(peak)); u.Memory.Peak == 0 {
			return nil // the program came and went between two samples
		}
	}
	if u.GPU != nil {
		u.GPU.Asked = new(100.0)
	}
	if u.GPUMemory != nil && gpuTotal > 0 {
		u.GPUMemory.Asked = new(float64(gpuTotal))
	}
	return u
}

func sustainedCPU(points []usage.Point) float64 {
	total := 0.0
	for _, point := range points {
		total += point.Seconds
	}
	seen := 0.0
	for _, point := range slices.SortedFunc(slices.Values(points), func(a, b usage.Point) int { return int(1000 * (b.CPU.Mean - a.CPU.Mean)) }) {
		if seen += point.Seconds; seen >= total/10 {
			return point.CPU.Mean
		}
	}
	return 0
}

// phasesOf finds the moment at which dividing an attempt's memory in two would save most. There is none
// unless the lower phase stays well below the peak, for at least a quarter of the time.
func phasesOf(files []*usage.File) []Phase {
	const leastDrop = 64 << 20
	start, seconds := extent(files)
	g := gauge{width: seconds / bins}
	for _, file := range files {
		for _, point := range file.Points {
			g.add(file.Start.Sub(start).Seconds(), point.Span, &point.Memory)
		}
	}
	phases, best := []Phase{}, 0.0
	for split := 1; split < bins; split++ {
		before := Phase{float64(split) * g.width, slices.Max(g.most[:split])}
		after := Phase{seconds - before.Seconds, slices.Max(g.most[split:])}
		high, low := before, after
		if high.Memory < low.Memory {
			high, low = low, high
		}
		drop := high.Memory - low.Memory
		if saved := drop * low.Seconds; saved > best && drop >= max(0.4*high.Memory, leastDrop) && low.Memory > 0 && low.Seconds >= seconds/4 {
			phases, best = []Phase{before, after}, saved
		}
	}
	return phases
}
