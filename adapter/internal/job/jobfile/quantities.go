package jobfile

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/yamlfile"
)

func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

var (
	sizeForm    = pattern(`(?i)^(\d+(?:\.\d+)?) *(?:([KMGT])(?:i?B?))?$`)
	minutesForm = pattern(`^(\d{1,7})(?::(\d{1,7}))?$`)
	gpusForm    = pattern(`^(?:([\w.+-]+):)?(\d{1,7})$`)
)

const sizeSuffixes = "KMGT"

// ParseSize returns the bytes of a size. Without a unit it counts megabytes.
// Units are powers of 1024 however they are spelt, as they are to Slurm.
func ParseSize(text string) (int64, error) {
	if match := sizeForm().FindStringSubmatch(strings.TrimSpace(text)); match != nil {
		count, _ := strconv.ParseFloat(match[1], 64) // too many digits give infinity, which is refused next
		power := strings.Index(sizeSuffixes, strings.ToUpper(cmp.Or(match[2], "M"))) + 1
		if size := math.Ceil(math.Ldexp(count, 10*power)); size < 1<<60 {
			return int64(size), nil
		}
	}
	return 0, fmt.Errorf("must be a size, not %q; write a number and a unit, such as 500M, 60G or 1.5T", text)
}

// memory is a size as Slurm reads it.
type memory string

func (m *memory) UnmarshalText(text []byte) error {
	bytes, err := ParseSize(string(text))
	if err != nil {
		return err
	}
	match := sizeForm().FindStringSubmatch(strings.TrimSpace(string(text)))
	if strings.Contains(match[1], ".") {
		*m = memory(fmt.Sprintf("%dM", (bytes+1<<20-1)>>20))
	} else {
		*m = memory(match[1] + strings.ToUpper(match[2]))
	}
	return nil
}

type byteSize int64

func (b *byteSize) UnmarshalText(text []byte) error {
	bytes, err := ParseSize(string(text))
	if err != nil {
		return err
	}
	if !strings.ContainsAny(strings.ToUpper(string(text)), sizeSuffixes) || bytes == 0 {
		return fmt.Errorf("cannot be %q; write a number above 0 and a unit, such as 500M or 2G", text)
	}
	*b = byteSize(bytes)
	return nil
}

// timeLimit is a time as Slurm reads it.
type timeLimit string

func (t *timeLimit) UnmarshalText(data []byte) error {
	text := strings.TrimSpace(string(data))
	if _, ok := plan.SlurmTime(text); ok {
		*t = timeLimit(text)
		return nil
	}
	duration, err := yamlfile.ParseDuration(text)
	if err != nil || duration < time.Second {
		return fmt.Errorf("cannot be %q; write 90m, 10h or 2d, or Slurm's 10:00:00 or 2-12:00:00", text)
	}
	seconds := int(math.Ceil(duration.Seconds()))
	*t = timeLimit(fmt.Sprintf("%02d:%02d:%02d", seconds/3600%24, seconds/60%60, seconds%60))
	if days := seconds / 86400; days > 0 {
		*t = timeLimit(strconv.Itoa(days)+"-") + *t
	}
	return nil
}

// gpus is [type:]count, or several with commas between them.
type gpus string

func (g *gpus) UnmarshalText(data []byte) error {
	text := strings.TrimSpace(string(data))
	if rest, ok := strings.CutPrefix(text, "gpu:"); ok {
		return fmt.Errorf("cannot be %q, which is the form of gres; write %s", text, rest)
	}
	for part := range strings.SplitSeq(text, ",") {
		if match := gpusForm().FindStringSubmatch(part); match == nil || match[1] == "" && part != text {
			return fmt.Errorf("cannot be %q; write a count, or a type and a count: 4, or a100:4", text)
		}
	}
	*g = gpus(text)
	return nil
}

// exclusive is empty for no, "true", or one of Slurm's kinds.
type exclusive string

func (e *exclusive) UnmarshalText(text []byte) error {
	switch word := strings.ToLower(string(text)); word {
	case "true", "yes", "on":
		*e = "true"
	case "false", "no", "off":
		*e = ""
	case "user", "mcs", "topo":
		*e = exclusive(word)
	default:
		return fmt.Errorf("cannot be %q; use true, false, user, mcs or topo", text)
	}
	return nil
}
