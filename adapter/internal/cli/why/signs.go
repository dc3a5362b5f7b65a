package why

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A sign is a kind of failure that a program's last lines give away.
type sign struct {
	kind, words string
	// texts are matched in lower case. A line that has all words of one of them is the evidence.
	texts  [][]string
	advice []string
}

const (
	hostMemory     = "host-out-of-memory"
	missingProgram = "missing-program"
)

// signs are in order: a cause comes before what it may bring about.
var signs = []sign{
	{
		"cuda-out-of-memory", "a GPU ran out of memory",
		[][]string{{"cuda out of memory"}, {"cuda error: out of memory"}, {"hip out of memory"}, {"cuda_error_out_of_memory"}, {"cublas_status_alloc_failed"}, {"cuda failure", "out of memory"}, {"resource_exhausted", "out of memory"}},
		[]string{
			"use a smaller batch on each GPU with gradient accumulation, activation checkpointing, or GPUs with more memory; resources.mem does not help",
			"if much is reserved but unallocated, add PYTORCH_CUDA_ALLOC_CONF: expandable_segments:True to env",
		},
	},
	{
		"shared-memory-full", "shared memory is full",
		[][]string{{"insufficient shared memory"}, {"out of shared memory"}, {"unable to write to file </torch_"}, {"unable to allocate shared memory"}, {"/dev/shm", "no space left"}},
		[]string{"use fewer data loader workers or a smaller prefetch_factor; /dev/shm counts against resources.mem"},
	},
	{
		"disk-full", "a disk is full, or over its quota",
		[][]string{{"no space left on device"}, {"disk quota exceeded"}, {"pytorchstreamwriter failed writing"}, {"enforce fail", "unexpected pos"}},
		[]string{"free some space ('df -h' and 'quota -s' show where), and keep fewer checkpoints; caches such as HF_HOME default to your home"},
	},
	{
		hostMemory, "the node's memory ran out",
		[][]string{{"defaultcpuallocator", "allocate memory"}, {"cannot allocate memory"}, {"std::bad_alloc"}, {"oom-kill"}, {"oom_kill event"}, {"dataloader worker", "signal: killed"}, {"arraymemoryerror"}, {"\nmemoryerror"}},
		[]string{"ask for more with resources.mem, or use fewer data loader workers; 'dispatch report RUN' shows the use over time"},
	},
	{
		"import-error", "Python could not import a module",
		[][]string{{"modulenotfounderror"}, {"importerror:"}, {": no module named"}},
		[]string{"activate the right environment in setup, or install the module there; 'dispatch shell FILE' opens a shell with the job's setup"},
	},
	{
		missingProgram, "a program or script was not found",
		[][]string{{"command not found"}, {"executable file not found"}, {"execve()", "no such file"}, {"can't open file", "no such file"}, {"bad interpreter"}},
		[]string{"check its name and workdir, and that setup puts it on PATH; 'dispatch shell FILE' opens a shell with the job's setup"},
	},
	{
		"missing-library", "a shared library was not found",
		[][]string{{"cannot open shared object file"}},
		[]string{"load the module that has it in setup; 'dispatch shell FILE' opens a shell with the job's setup"},
	},
	{
		"hydra-override", "Hydra could not parse an argument",
		[][]string{{"mismatched input '=' expecting <eof>"}},
		[]string{
			`a value that has "=", as a save named epoch=3-step=8.ckpt does, needs quotes that reach Hydra; if that is the one, the save is not at fault`,
			`in place of resumeFlag: ckpt_path=, write resumeArgs: ["ckpt_path='{path}'"], and submit again`,
		},
	},
	{
		"nccl-timeout", "ranks waited in vain for each other (NCCL time-out)",
		[][]string{{"watchdog caught collective operation timeout"}, {"nccl", "timed out"}, {"nccl", "watchdog", "timeout"}, {"nccl", "wait timeout"}},
		[]string{
			"the rank that reports it only waited: look for one that was slow, stuck or took another branch, with 'dispatch logs RUN --rank N'",
			"if a save or an evaluation on one rank takes that long, raise the timeout of init_process_group; NCCL_DEBUG: INFO in env shows network faults",
		},
	},
}

func signOf(kind string) *sign {
	return &signs[slices.IndexFunc(signs, func(s sign) bool { return s.kind == kind })]
}

var (
	// prefixes are what the launcher, srun --label and PyTorch put in front of a line.
	prefixes = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:\[(?:rank)?\d+(?:-\d+)?\]:? ?|\d+: )+`)
	})
	exceptionForm = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:(?:\w+\.)*\w*(?:Error|Exception|Interrupt)(?:: |$)|panic: |Fatal Python error: | *what\(\): )`)
	})
	warningForm = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`Warning\b|\bWARNING\b|^warning:`) })
)

// diagnose finds the line that says what went wrong, and its kind if that is a known one. What comes
// before the last exception counts only if that has no known kind itself and is a wrapper or was raised
// while handling it, since programs survive many errors.
func diagnose(lines []string) (evidence string, found *sign) {
	bare := make([]string, len(lines))
	for i, line := range lines {
		bare[i] = prefixes().ReplaceAllString(line, "")
	}
	start := 0
	for i, line := range slices.Backward(bare) {
		if evidence == "" && exceptionForm().MatchString(line) && !strings.Contains(line, "ChildFailedError") {
			evidence, start = strings.TrimSpace(line), i
		} else if evidence != "" && (strings.HasPrefix(line, "During handling of") || strings.HasPrefix(line, "The above exception was")) {
			start = max(i-2, 0)
		}
	}
	if strings.HasPrefix(evidence, "what():") {
		start = max(start-10, 0)
	}
	for i := range signs {
		for _, line := range slices.Backward(bare[start:]) {
			if signs[i].shownBy(line) {
				return strings.TrimSpace(line), &signs[i]
			}
		}
	}
	return evidence, nil
}

func (s *sign) shownBy(line string) bool {
	lower := "\n" + strings.ToLower(line)
	return !warningForm().MatchString(line) && slices.ContainsFunc(s.texts, func(words []string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(lower, word) })
	})
}
