package gpu

import (
	"testing"
	"time"
)

func TestDrain(t *testing.T) {
	for name, tt := range map[string]struct {
		used []float64 // MiB, read a second apart; the wait must end at the last
	}{
		"free":                 {[]float64{500}},
		"falls until free":     {[]float64{70000, 60000, 50000, 40000, 30000, 500}},
		"falls after a pause":  {[]float64{70000, 70000, 500}},
		"level":                {[]float64{70000, 70000, 70000}},
		"falls, then is level": {[]float64{70000, 40000, 40000, 40000}},
		"rises":                {[]float64{30000, 40000, 50000}},
		"shared, and wavering": {[]float64{30000, 30500, 29990}},
	} {
		var memory drain
		now := time.Now()
		for i, used := range tt.used {
			var d device
			d.Sample.MemoryTotal, d.Sample.Memory = 80<<30, new(used*(1<<20))
			now = now.Add(time.Second)
			if waits := memory.falling(reading{Devices: []device{d}}, now); waits != (i < len(tt.used)-1) {
				t.Errorf("%s: after reading %d, waiting is %v", name, i, waits)
			}
		}
	}
}
