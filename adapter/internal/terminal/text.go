// Package terminal lays text out for people: tables, colours, quantities and small charts. It keeps
// what jobs print from acting on the terminal, and never queries the terminal.
package terminal

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

const (
	escape = '\x1b'
	reset  = "\x1b[0m"
)

// Sequences that dispatch itself sends to a terminal.
const (
	// OtherScreen switches to the screen that status --watch and editors draw on, and OwnScreen switches back.
	OtherScreen, OwnScreen = "\x1b[?1049h", "\x1b[?1049l"
	// EraseRest clears the line from the cursor on.
	EraseRest = "\x1b[K"
)

// Clean returns text as one line that can do nothing but be read.
func Clean(text string) string {
	if plain(text) {
		return text
	}
	text = strings.NewReplacer("\r\n", " ", "\n", " ", "\t", " ").Replace(strings.TrimRight(text, "\r\n"))
	return string(AppendClean(nil, []byte(text), false))
}

func plain[T string | []byte](text T) bool {
	for i := range len(text) {
		if text[i]-' ' > '~'-' ' {
			return false
		}
	}
	return true
}

// AppendClean appends one line without its escape sequences, and with a question mark for each other
// character that would move the cursor or reorder the text. With colour it keeps the sequences that
// set one, and ends their effect with the line.
func AppendClean(to, line []byte, colour bool) []byte {
	if plain(line) {
		return append(to, line...)
	}
	coloured := false
	for len(line) > 0 {
		r, size := utf8.DecodeRune(line)
		switch {
		case r == escape:
			size = sequenceLength(line)
			if sequence := line[:size]; colour && setsColour(sequence) {
				to, coloured = append(to, sequence...), true
			}
		case r == 0:
		case r != '\t' && unicode.IsControl(r), r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			to = append(to, '?')
		default:
			to = utf8.AppendRune(to, r)
		}
		line = line[size:]
	}
	if coloured {
		to = append(to, reset...)
	}
	return to
}

// sequenceLength measures the escape sequence that starts text. Of one that never ends it counts only
// the start, so that the rest is shown.
func sequenceLength(text []byte) int {
	if len(text) < 2 {
		return 1
	}
	end := 1
	switch text[1] {
	case '[':
		for end = 2; end < len(text) && text[end] >= ' ' && text[end] < '@'; {
			end++
		}
	case ']', 'P', 'X', '^', '_':
		switch i := bytes.IndexAny(text[2:], "\a\x1b") + 2; {
		case i < 2:
		case text[i] == '\a':
			return i + 1
		case i+1 < len(text) && text[i+1] == '\\':
			return i + 2
		}
	case '(', ')':
		end = 2
	}
	if end < len(text) && text[end] >= '0' && text[end] <= '~' {
		end++
	}
	return end
}

// setsColour reports a sequence that changes how text looks, and does not hide it.
func setsColour(sequence []byte) bool {
	body, isControl := strings.CutPrefix(string(sequence), "\x1b[")
	body, isStyle := strings.CutSuffix(body, "m")
	if !isControl || !isStyle || strings.Trim(body, "0123456789;") != "" {
		return false
	}
	for codes := strings.Split(body, ";"); len(codes) > 0; codes = codes[1:] {
		switch strings.TrimLeft(codes[0], "0") {
		case "8":
			return false
		case "38", "48": // a palette index or three components follow
			operands := 2
			if len(codes) > 1 && codes[1] == "2" {
				operands = 4
			}
			codes = codes[min(operands, len(codes)-1):]
		}
	}
	return true
}

func cells(r rune) int {
	switch {
	case r < unicode.MaxLatin1:
		return 1
	case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// Width returns the number of columns that clean text takes.
func Width(text string) int {
	columns := 0
	for _, r := range text {
		columns += cells(r)
	}
	return columns
}

// Shorten cuts clean text to a number of columns.
func Shorten(text string, columns int) string {
	if Width(text) <= columns {
		return text
	}
	used := 0
	for i, r := range text {
		if used += cells(r); used >= columns {
			return text[:i] + "…"
		}
	}
	return text
}

// Wrap breaks clean text at spaces. A longer word, such as a path, stays whole so that it can be copied.
func Wrap(text string, columns int) []string {
	var lines []string
	line := ""
	for i, word := range strings.Split(text, " ") {
		switch {
		case i == 0:
			line = word
		case Width(line)+1+Width(word) > columns && line != "":
			lines, line = append(lines, line), word
		default:
			line += " " + word
		}
	}
	return append(lines, line)
}
