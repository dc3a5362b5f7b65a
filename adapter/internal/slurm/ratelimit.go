package slurm

import (
	"strconv"
	"strings"
	"time"
)

// RequestGap returns the time after which the controller allows a user one more request, or 0 if it sets no limit.
func (c Config) RequestGap() time.Duration {
	enabled, values := false, map[string]int{"rl_refill_period": 1, "rl_refill_rate": 2}
	for parameter := range strings.SplitSeq(strings.ToLower(c.Settings["SlurmctldParameters"]), ",") {
		name, value, _ := strings.Cut(parameter, "=")
		if number, err := strconv.Atoi(value); err == nil && number > 0 {
			values[name] = number
		}
		enabled = enabled || name == "rl_enable"
	}
	if !enabled {
		return 0
	}
	return time.Duration(values["rl_refill_period"]) * time.Second / time.Duration(values["rl_refill_rate"])
}
