package gpu

import "time"

const (
	// plateauTime is how long the memory in use may stay level before it is taken to be there for good.
	plateauTime = 2 * time.Second
	// leastFall keeps the small changes of a shared GPU from counting as a fall.
	leastFall = 64 << 20
)

// A drain follows the GPU memory that an earlier attempt left. Not all memory in use will be freed: the GPU
// may be shared or drive a display, and on Grace systems the kernel keeps the pages of ended processes.
type drain struct {
	lowest float64
	fellAt time.Time
}

// falling takes the next reading, and reports whether it is worth waiting for another.
func (d *drain) falling(r reading, now time.Time) bool {
	used := 0.0
	for _, occupied := range r.occupied() {
		used += *occupied.Sample.Memory
	}
	if d.fellAt.IsZero() || used <= d.lowest-leastFall {
		d.lowest, d.fellAt = used, now
	}
	return used > 0 && now.Sub(d.fellAt) < plateauTime
}

// occupied returns the devices that hold more memory than the driver itself takes.
func (r reading) occupied() []device {
	var devices []device
	for _, d := range r.Devices {
		used := d.Sample.Memory
		if used != nil && *used > max(1<<30, float64(d.Sample.MemoryTotal)/50) {
			devices = append(devices, d)
		}
	}
	return devices
}
