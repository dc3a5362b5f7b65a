package progress

import (
	"math"
	"strconv"
	"strings"
)

// counterNames are the words that a count follows. Of several in a line, the highest priority counts.
var counterNames = map[string]struct {
	Counter
	priority int
}{
	"global_step": {StepCounter, 4}, "train/global_step": {StepCounter, 4}, "trainer/global_step": {StepCounter, 4},
	"step": {StepCounter, 3}, "_step": {StepCounter, 3}, "train_step": {StepCounter, 3}, "train/step": {StepCounter, 3},
	"current_steps": {StepCounter, 3}, "num_updates": {StepCounter, 3},
	"iteration": {StepCounter, 2}, "iter": {StepCounter, 2},
	"batch": {BatchCounter, 1}, "batch_idx": {BatchCounter, 1},
}

// lossNames map what programs call their losses to the names of the metrics.
var lossNames = map[string]string{
	"loss": Loss, "train_loss": Loss, "train/loss": Loss, "loss/train": Loss, "training_loss": Loss, "train_loss_step": Loss,
	"loss_step": Loss, "step_loss": Loss, "lm_loss": Loss, "total_loss": Loss, "avg_loss": Loss,
	"val_loss": "val_loss", "val/loss": "val_loss", "loss/val": "val_loss", "valid_loss": "val_loss", "validation_loss": "val_loss",
	"val_loss_epoch": "val_loss", "eval_loss": "eval_loss", "eval/loss": "eval_loss", "test_loss": "test_loss", "test/loss": "test_loss",
}

// phaseNames are words after which "loss" means the metric given.
var phaseNames = map[string]string{
	"train": Loss, "training": Loss, "val": "val_loss", "valid": "val_loss", "validation": "val_loss", "validating": "val_loss",
	"eval": "eval_loss", "evaluation": "eval_loss", "evaluating": "eval_loss", "test": "test_loss", "testing": "test_loss",
}

// fields is the state of readFields within its line.
type fields struct {
	Reading
	// phase is the metric that "loss" stands for.
	phase    string
	priority int
	epoch    *Position
	total    int64
	// inSentence says that the counter follows another word, as in "saved at step 200".
	inSentence bool
}

// readFields reads names that are followed by numbers, with any of the usual punctuation between them.
func readFields(line string) Reading {
	if !strings.Contains(line, "loss") && !strings.Contains(line, "step") && !strings.Contains(line, "iter") && !strings.Contains(line, "epoch") {
		return Reading{}
	}
	f := fields{phase: Loss}
	previous, previousEnd := "", 0
	for i := 0; i < len(line); {
		size := wordSize(line[i:])
		if size == 0 {
			i++
			continue
		}
		if i != previousEnd+1 || line[previousEnd] != ' ' {
			previous = ""
		}
		word := line[i : i+size]
		i += size
		f.take(previous, word, valueAfter(line[i:]))
		previous, previousEnd = word, i
	}
	f.settle()
	// Settings and the source lines of a traceback are indented.
	if f.Counter == NoCounter && strings.HasPrefix(line, "  ") && f.hasLoss() && !strings.Contains(line, "it/s") && !strings.Contains(line, "s/it") {
		return Reading{}
	}
	return f.Reading
}

// take reads the value of one word. previous is the word before it, if only a space is between them.
func (f *fields) take(previous, word, text string) {
	if phase, ok := phaseNames[word]; ok {
		f.phase = phase
	} else if name, ok := lossNames[word]; ok {
		if word == "loss" || word == "avg_loss" {
			name = f.phase
		}
		_, seen := f.Metrics[name]
		if value, size := number(text); size > 0 && !seen && previous != "best" && previous != "packet" {
			f.set(name, value)
		}
	} else if counter, ok := counterNames[word]; ok && counter.priority > f.priority {
		if position, size := count(text); size > 0 {
			f.Counter, f.Position, f.priority = counter.Counter, position, counter.priority
			f.inSentence = previous != "" && previous != "info" && previous != "global" && phaseNames[previous] == ""
			if f.phase != Loss {
				f.Counter = SideCounter
			}
		}
	} else if word == "epoch" && f.epoch == nil {
		f.takeEpoch(text)
	} else if word == "total_steps" || word == "max_steps" {
		total, _ := count(text)
		f.total = total.Step
	}
}

func (f *fields) takeEpoch(text string) {
	epoch, size := count(text)
	if size == 0 {
		return
	}
	f.epoch = &epoch
	// PyTorch's examples print Epoch: [3][100/5005].
	if rest, ok := strings.CutPrefix(strings.TrimLeft(text[size:], "] "), "["); ok && f.Counter == NoCounter {
		if batch, _ := count(strings.TrimLeft(rest, " ")); batch.Total > 0 {
			f.Counter, f.Position = BatchCounter, batch
		}
	}
}

// settle decides what the line counts, once all of it has been read.
func (f *fields) settle() {
	if f.Metrics == nil && (f.inSentence || f.Counter == BatchCounter) {
		f.Counter = NoCounter
		return
	}
	if f.Total == 0 {
		f.Total = f.total
	}
	switch {
	case f.epoch == nil:
	case f.Counter == NoCounter:
		f.Counter, f.Position = EpochCounter, *f.epoch
	default:
		f.Epoch, f.Epochs = &f.epoch.Step, f.epoch.Total
	}
}

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || c == '_' }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// wordSize measures the name at the start of text. Paths and options, such as runs/test/x and save-step, are one word.
func wordSize(text string) int {
	size := 0
	for size < len(text) {
		c := text[size]
		joins := (c == '/' || c == '-' || c == '.') && size+1 < len(text) && isLetter(text[size+1])
		if !isLetter(c) && (size == 0 || !isDigit(c) && !joins) {
			break
		}
		size++
	}
	return size
}

// valueAfter skips what may stand between a name and its number.
func valueAfter(text string) string {
	const punctuation = " \t:='\"[(#"
	text = strings.TrimLeft(text, punctuation)
	for _, wrapper := range []string{"tensor(", "array(", "np.float32(", "np.float64("} {
		if inner, ok := strings.CutPrefix(text, wrapper); ok {
			return strings.TrimLeft(inner, punctuation)
		}
	}
	return text
}

func digits(text string) int {
	size := 0
	for size < len(text) && isDigit(text[size]) {
		size++
	}
	return size
}

// number reads the number at the start of text, which is in lower case. The size is 0 if there is none.
func number(text string) (value float64, size int) {
	sign := 1
	if strings.HasPrefix(text, "-") {
		sign, size = -1, 1
	} else if strings.HasPrefix(text, "+") {
		size = 1
	}
	switch word := text[size : size+wordSize(text[size:])]; word {
	case "nan":
		return math.NaN(), size + len(word)
	case "inf", "infinity":
		return math.Inf(sign), size + len(word)
	}
	whole, wholeSize := grouped(text[size:])
	if wholeSize == 0 && !strings.HasPrefix(text[size:], ".") {
		return 0, 0
	}
	size += wholeSize
	end := size
	if strings.HasPrefix(text[end:], ".") {
		end += 1 + digits(text[end+1:])
	}
	if exponent, ok := strings.CutPrefix(text[end:], "e"); ok {
		if unsigned := strings.TrimLeft(exponent, "+-"); digits(unsigned) > 0 {
			end = len(text) - len(unsigned) + digits(unsigned)
		}
	}
	value, err := strconv.ParseFloat(whole+text[size:end], 64)
	if err != nil {
		return 0, 0
	}
	return float64(sign) * value, end
}

// grouped returns the digits at the start of text, without the commas that part thousands.
func grouped(text string) (plain string, size int) {
	size = digits(text)
	if size == 0 || size > 3 || text[0] == '0' {
		return text[:size], size
	}
	for strings.HasPrefix(text[size:], ",") && digits(text[size+1:]) == 3 {
		size += 4
	}
	return strings.ReplaceAll(text[:size], ",", ""), size
}

// mostSteps is far beyond any training, and far from overflow.
const mostSteps = 1 << 50

// count reads 12, 12/100 or 12 of 100 at the start of text. The size is 0 if there is no whole number, as in 0.5 or 12ms.
func count(text string) (position Position, size int) {
	if position.Step, size = whole(text); size == 0 {
		return position, 0
	}
	rest := strings.TrimLeft(text[size:], " ")
	for _, divider := range []string{"/", "of "} {
		if after, ok := strings.CutPrefix(rest, divider); ok {
			after = strings.TrimLeft(after, " ")
			if total, totalSize := whole(after); totalSize > 0 {
				position.Total, size = total, len(text)-len(after)+totalSize
			}
		}
	}
	return position, size
}

func whole(text string) (value int64, size int) {
	plain, size := grouped(text)
	value, err := strconv.ParseInt(plain, 10, 64)
	rest := text[size:]
	if err != nil || value > mostSteps || rest != "" && isLetter(rest[0]) || strings.HasPrefix(rest, ".") && digits(rest[1:]) > 0 {
		return 0, 0
	}
	return value, size
}
