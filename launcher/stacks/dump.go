package stacks

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// dump is what a Python has said of itself at one moment.
type dump struct {
	// threads holds the main thread first, and not the hook's own.
	threads []Stack
	rank    string
}

var (
	framePattern  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^  File "(.*)", line (\d+|\?+) in (.*)$`) })
	escapePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})`) })
)

// parseDump reads faulthandler's text, which lists the newest thread first, as far as the hook's last line.
func parseDump(text string) dump {
	var d dump
	wanted := false
	for line := range strings.SplitSeq(text, "\n") {
		if rank, ok := strings.CutPrefix(line, "end "); ok {
			d.rank = rank
			break
		}
		switch match := framePattern().FindStringSubmatch(line); {
		case strings.HasPrefix(line, "Thread "):
			d.threads, wanted = append(d.threads, nil), true
		case strings.HasPrefix(line, "Current thread "):
			wanted = false
		case match != nil && wanted:
			number, _ := strconv.Atoi(match[2]) // a frame that is just being entered has none
			last := &d.threads[len(d.threads)-1]
			*last = append(*last, Frame{File: unescape(match[1]), Line: number, Function: unescape(match[3])})
		}
	}
	slices.Reverse(d.threads)
	if len(d.threads) > 0 {
		d.threads[0] = d.threads[0].sinceFork()
	}
	return d
}

// unescape undoes what faulthandler does to all but ASCII.
func unescape(text string) string {
	return escapePattern().ReplaceAllStringFunc(text, func(escape string) string {
		code, _ := strconv.ParseInt(escape[2:], 16, 32)
		return string(rune(code))
	})
}

func (d dump) main() Stack {
	if len(d.threads) == 0 {
		return nil
	}
	return d.threads[0]
}

// others returns the threads beside the main one that do the user's work.
func (d dump) others() []Stack {
	if len(d.threads) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(d.threads[1:]), func(s Stack) bool { return !s.isNotable() })
}
