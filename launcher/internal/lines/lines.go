// Package lines makes what a program prints fit for a log or a message.
package lines

import (
	"bytes"
	"slices"
	"unicode"
	"unicode/utf8"
)

// Visible returns what a terminal would show of a line that carriage returns have redrawn.
func Visible(line []byte) []byte {
	line = bytes.TrimRight(line, "\r")
	return line[bytes.LastIndexByte(line, '\r')+1:]
}

// AppendClean appends line without what could upset a terminal, or make grep take a log for binary.
// Of the escape sequences it keeps at most those that set a colour.
func AppendClean(to, line []byte, colour bool) []byte {
	for len(line) > 0 {
		r, size := utf8.DecodeRune(line)
		switch {
		case bytes.HasPrefix(line, []byte("\x1b[")):
			size = len(line) - len(bytes.TrimLeft(line[2:], "0123456789;:?"))
			if size < len(line) {
				if size++; colour && line[size-1] == 'm' {
					to = append(to, line[:size]...)
				}
			}
		case r != '\t' && unicode.IsControl(r):
			to = append(to, '?')
		default:
			to = utf8.AppendRune(to, r)
		}
		line = line[size:]
	}
	return to
}

// Last returns at most n lines from the end of text that are not blank, fit for a message.
func Last(text []byte, n int) []string {
	var lines []string
	for len(text) > 0 && len(lines) < n {
		start := bytes.LastIndexByte(text, '\n') + 1
		line := Visible(text[start:])
		if line = AppendClean(nil, line[:min(len(line), 500)], false); len(bytes.TrimSpace(line)) > 0 {
			lines = append(lines, string(line))
		}
		text = text[:max(start-1, 0)]
	}
	slices.Reverse(lines)
	return lines
}
