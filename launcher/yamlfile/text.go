package yamlfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on a document.
const (
	maxBytes         = 4 << 20
	maxDepth         = 32
	maxValues        = 500_000 // with aliases expanded
	maxExpandedBytes = 16 << 20
)

// ReadFile reads a file for Parse, and no more of it than Parse needs to refuse one that is too large.
func ReadFile(path string) ([]byte, error) {
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxBytes+1))
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read %s: %w", path, failed.Err)
	}
	return data, err
}

// source is a file's text.
type source struct {
	name  string
	lines []string
}

func (s source) at(line, column int) Position { return Position{s.name, line, column} }

func (s source) line(number int) string {
	if number < 1 || number > len(s.lines) {
		return ""
	}
	return s.lines[number-1]
}

// readSource turns bytes into lines, and reports whether they are text that YAML can hold.
func readSource(name string, data []byte, report *Report) (source, bool) {
	s := source{name: name}
	if len(data) > maxBytes {
		report.Errorf(s.at(1, 1), "the file is larger than the limit of %d MiB; keep data in files of its own", maxBytes>>20)
		return s, false
	}
	data, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	if err != nil {
		report.Errorf(s.at(1, 1), "cannot decode the file: %v; save it as UTF-8", err)
		return s, false
	}
	s.lines = strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), "\n")
	for i, line := range s.lines {
		column := 0
		for offset, r := range line {
			column++
			switch at := s.at(i+1, column); {
			case r == 0:
				report.Errorf(at, "the file has a NUL byte, so it is binary or UTF-16 without a byte-order mark; save it as UTF-8")
			case r == utf8.RuneError && !strings.HasPrefix(line[offset:], string(utf8.RuneError)):
				report.Errorf(at, "the byte 0x%02X is not UTF-8; save the file with the encoding UTF-8", line[offset])
			case unicode.IsControl(r) && r != '\t', r == '\u2028', r == '\u2029', r == '\ufeff', r == '\ufffe', r == '\uffff':
				report.Errorf(at, `invisible control character %U; delete it, or write "\u%04X" in double quotes`, r, r)
			default:
				continue
			}
			return s, false
		}
	}
	s.dropFence()
	return s, true
}

// dropFence blanks the lines of a Markdown code fence that was pasted along with the file.
func (s source) dropFence() {
	filled := func(line string) bool { return strings.TrimSpace(line) != "" }
	if first := slices.IndexFunc(s.lines, filled); first >= 0 && strings.HasPrefix(strings.TrimSpace(s.lines[first]), "```") {
		s.lines[first] = ""
	}
	for i, line := range slices.Backward(s.lines) {
		if filled(line) {
			if strings.TrimRight(line, " \t") == "```" {
				s.lines[i] = ""
			}
			return
		}
	}
}

// bareTags returns where a lone "!" stands, or an anchor in front of one. At the start of a value it is
// a tag, of which the library leaves no trace.
func (s source) bareTags() map[Position]bool {
	found := map[Position]bool{}
	for i, line := range s.lines {
		if !strings.Contains(line, "!") {
			continue
		}
		runes, anchor := []rune(line+" "), 0
		for j, r := range runes {
			switch {
			case r == '&':
				anchor = j + 1
			case r == '!' && unicode.IsSpace(runes[j+1]):
				found[s.at(i+1, j+1)], found[s.at(i+1, anchor)] = true, true
			case r == ',' || j > 0 && unicode.IsSpace(runes[j-1]) && !unicode.IsSpace(r):
				anchor = 0
			}
		}
	}
	return found
}

// oddSpace reports whether r looks like a space, or like nothing, and is not one to YAML or bash.
func oddSpace(r rune) bool {
	return r > unicode.MaxASCII && (unicode.Is(unicode.Zs, r) || r == '\u200b' || r == '\u2060')
}

func describeSpace(r rune) string {
	if r == '\u00a0' || r == '\u202f' {
		return fmt.Sprintf("a no-break space (%U)", r)
	}
	return fmt.Sprintf("an unusual space (%U)", r)
}

const curlyQuotes = "“”‘’„"
