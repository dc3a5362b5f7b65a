// Package progress reads how far training has come from what a program prints, and keeps its curves.
//
// A [Parser] understands one line. A [Reader] follows one process, and knows which of its counters is the training
// step. A [Collector] gathers the samples of many readers, and a [Recorder] turns an attempt's samples into a [Status]
// and a file. [Load] joins a unit's files into one [Series].
package progress

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/internal/lines"
)

// Loss is the name of the training loss.
const Loss = "loss"

// stepPattern is the name under which a user's pattern gives the step, and not a metric.
const stepPattern = "step"

// Counter is a kind of number that goes up as a program works. A later kind is likelier to be the training step.
type Counter int

// The counters.
const (
	NoCounter Counter = iota
	// SideCounter counts other work than training, such as an evaluation or a download.
	SideCounter
	EpochCounter
	BarCounter
	BatchCounter
	StepCounter
)

// Position is a count as it was printed. Total and Epochs are 0 where the program does not give them.
type Position struct {
	Step  int64 `json:"step"`
	Total int64 `json:"total,omitempty"`
	// Epoch is nil unless the line names one beside the step. Step may then start again in each.
	Epoch  *int64 `json:"epoch,omitempty"`
	Epochs int64  `json:"epochs,omitempty"`
}

// Reading is what one line says. Its Position means nothing with NoCounter.
type Reading struct {
	Counter Counter
	Position
	Metrics map[string]Value
	// beforeBar says that a progress bar is drawn again just after the line, with the step that the line is about.
	beforeBar bool
}

func (r *Reading) set(name string, value float64) {
	if r.Metrics == nil {
		r.Metrics = map[string]Value{}
	}
	r.Metrics[name] = Value(value)
}

func (r *Reading) hasLoss() bool {
	_, ok := r.Metrics[Loss]
	return ok
}

// formats lists what is understood. The first whose marker is in a line reads it, in lower case and without colours.
var formats = []struct {
	marker string
	read   func(line string) Reading
}{
	{"| ", readBar},   // tqdm, and so Trainer and Lightning: 25%|██▌   | 10/40 [00:01<00:03, 9.5it/s, loss=0.3]
	{"it [", readBar}, // tqdm with no total: 10it [00:01, 9.5it/s]
	{"━", readRichBar},
	{"{'", readTrainer},                        // {'loss': 4.1, 'grad_norm': 1.2, 'epoch': 0.01}
	{"number of nan iterations", readMegatron}, // iteration 201/ 2500 | ... | lm loss: 2.37E+00 | ...
	{"loss value:", readMegatronValidation},    // validation loss at iteration 200 | lm loss value: 2.4E+00 | ...
	{"", readFields},                           // JSON lines, torchtitan, and step 12 loss 0.3
}

// Parser reads lines in the known formats, and by the user's own patterns. It is safe for concurrent use, and its zero
// value knows the formats alone.
type Parser struct{ patterns []pattern }

type pattern struct {
	name string
	*regexp.Regexp
}

// CheckPattern says what is wrong with a regular expression that is to give a metric.
func CheckPattern(text string) error {
	_, err := compile(text)
	return err
}

func compile(text string) (*regexp.Regexp, error) {
	expression, err := regexp.Compile(text)
	if err != nil {
		return nil, err
	}
	if n := expression.NumSubexp(); n != 1 {
		return nil, fmt.Errorf(`it has %d groups, and needs one around the number, as in 'accuracy (\S+)'; write any other as (?:...)`, n)
	}
	return expression, nil
}

// NewParser returns a Parser for the user's metrics, which map names to patterns. A pattern takes the place of what the
// formats give under its name. One that fails [CheckPattern] is left out.
func NewParser(metrics map[string]string) Parser {
	var p Parser
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		if expression, err := compile(metrics[name]); err == nil {
			p.patterns = append(p.patterns, pattern{name, expression})
		}
	}
	return p
}

// Parse reads one line, or one drawing of a progress bar.
func (p Parser) Parse(line string) Reading {
	// tqdm moves the cursor back up after it has drawn a bar below another.
	nested := strings.HasSuffix(line, "\x1b[A")
	if strings.IndexByte(line, '\x1b') >= 0 {
		line = string(lines.AppendClean(nil, []byte(line), false))
	}
	var reading Reading
	lower := strings.ToLower(line)
	for _, format := range formats {
		if strings.Contains(lower, format.marker) {
			if reading = format.read(lower); reading.Counter != NoCounter || reading.Metrics != nil {
				break
			}
		}
	}
	if nested && reading.Counter == BarCounter && !reading.hasLoss() {
		reading.Counter = SideCounter
	}
	for _, pattern := range p.patterns {
		pattern.apply(line, &reading)
	}
	return reading
}

func (p pattern) apply(line string, reading *Reading) {
	delete(reading.Metrics, p.name)
	if p.name == stepPattern && reading.Counter != NoCounter {
		reading.Counter = SideCounter
	}
	match := p.FindStringSubmatch(line)
	if match == nil {
		return
	}
	// A group such as (\S+) takes in quotes, and the comma or the unit after the number.
	text := strings.ToLower(strings.TrimLeft(match[1], ` '"([`))
	switch value, size := number(text); {
	case size == 0:
	case p.name != stepPattern:
		reading.set(p.name, value)
	default:
		if position, size := count(text); size > 0 {
			reading.Counter, reading.Position = StepCounter, position
		}
	}
}

var (
	tqdmBar = regexp.MustCompile(`(?:(?:\d+%)?\|[^|]*\| *(\d+)/(\d+|\?)|\b(\d+)it) \[\d+:\d\d([^\]]*)\]`)
	richBar = regexp.MustCompile(`[━╸╺]+ +(\d+)/(\d+|--)() (.*)`)
	// trainingBar matches the title of a bar that counts training, or no title, after any prefix such as srun's label.
	trainingBar = regexp.MustCompile(`^(?:\[[^\]]*\]:?|\d+:|\s)*(?:$|.*\b(?:epoch|train|training|steps?|iter|iterations?|loss)\b)`)
	otherBar    = regexp.MustCompile(`\b(?:val|valid\w*|eval\w*|test\w*|sanity|split|map|load\w*|download\w*|tokeniz\w*)\b`)
)

func readBar(line string) Reading { return readDrawing(tqdmBar, line) }

func readRichBar(line string) Reading { return readDrawing(richBar, line) }

// readDrawing reads a bar. The expression's groups are the count, the total, a count with no total, and the figures.
func readDrawing(bar *regexp.Regexp, line string) Reading {
	at := bar.FindStringSubmatchIndex(line)
	if at == nil {
		return Reading{}
	}
	group := func(i int) string { return line[max(at[2*i], 0):max(at[2*i+1], 0)] }
	title := line[:at[0]]
	// A bar does not end its line, so what the program prints next follows it.
	if after := readFields(line[at[1]:]); after.Counter > BarCounter {
		return after
	}
	reading := readFields(title + " " + group(4) + " " + line[at[1]:])
	named := reading.Position
	isEpoch := reading.Counter == EpochCounter
	reading.Counter, reading.Position = BarCounter, Position{}
	reading.Step, _ = strconv.ParseInt(group(1)+group(3), 10, 64)
	reading.Total, _ = strconv.ParseInt(group(2), 10, 64)
	if reading.Step == 0 {
		reading.Metrics = readFields(line[at[1]:]).Metrics // the bar's own are left over from the epoch before
	}
	switch {
	case otherBar.MatchString(title), !trainingBar.MatchString(title) && !reading.hasLoss():
		reading.Counter = SideCounter
	case isEpoch:
		reading.Epoch, reading.Epochs = &named.Step, named.Total
	}
	return reading
}

func readTrainer(line string) Reading {
	if strings.Contains(line, "'train_runtime'") {
		return Reading{Metrics: map[string]Value{}} // its train_loss is the mean of the whole run
	}
	reading := readFields(line)
	if reading.Counter == EpochCounter && strings.Contains(line, "{'loss'") || strings.Contains(line, "'eval_runtime'") {
		reading.Counter = NoCounter // Trainer's epoch is a fraction, which now and then is whole
	}
	// Trainer leaves NaN out of its mean, and so prints a loss of 0 when there was nothing else.
	if loss, ok := reading.Metrics[Loss]; ok && loss == 0 && trainerNaN.MatchString(line) {
		reading.set(Loss, math.NaN())
	}
	reading.beforeBar = reading.Counter == NoCounter
	return reading
}

var (
	trainerNaN         = regexp.MustCompile(`'grad_norm': '?(?:nan|inf)`)
	megatronNaN        = regexp.MustCompile(`number of nan iterations: *[1-9]`)
	megatronValidation = regexp.MustCompile(`lm loss value: *(\S+)`)
)

func readMegatron(line string) Reading {
	reading := readFields(line)
	// It prints no loss for iterations that it has skipped.
	if !reading.hasLoss() && megatronNaN.MatchString(line) {
		reading.set(Loss, math.NaN())
	}
	return reading
}

func readMegatronValidation(line string) (reading Reading) {
	match := megatronValidation.FindStringSubmatch(line)
	if match == nil {
		return reading
	}
	name := "val_loss"
	if strings.Contains(line, "on test") {
		name = "test_loss"
	}
	if value, size := number(match[1]); size > 0 {
		reading.set(name, value)
	}
	return reading
}
