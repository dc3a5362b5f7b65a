package checkpoint

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"strings"
)

// A token is one thing that a pickle pushes. Nothing is built and nothing is run.
type token struct {
	kind   tokenKind
	text   string
	number int64
}

type tokenKind int

const (
	tokenOther tokenKind = iota
	tokenText
	tokenNumber
	tokenMark
	tokenPersistentID
	tokenNone
)

var errNotPickle = errors.New("is not a pickle that can be read")

// maxToken is the longest string that is kept. Keys and file names are shorter.
const maxToken = 255

// The opcodes of protocols 2 to 5, by the shape of their argument.
const (
	opsBare    = ")012Rabdelostu]}\x81\x85\x86\x87\x88\x89\x8f\x90\x91\x92\x93\x97\x98"
	opsLine    = "FILPSVgp"
	opsTwoLine = "ci"
)

// scanPickle calls visit for each token until it returns false or the pickle ends. A string that is
// fetched from the memo is visited as if it were spelt out.
func scanPickle(from io.Reader, visit func(token) bool) error {
	p := pickleReader{Reader: bufio.NewReader(from), memo: map[uint64]string{}}
	if op, err := p.ReadByte(); err != nil || op != 0x80 {
		return errNotPickle
	}
	p.skip(1)
	var last token
	for p.err == nil {
		op := byte(p.integer(1))
		if p.err != nil || op == '.' {
			break
		}
		switch op {
		case 0x95: // FRAME
			p.skip(8)
		case 'q': // BINPUT
			p.remember(p.integer(1), last)
		case 'r': // LONG_BINPUT
			p.remember(p.integer(4), last)
		case 0x94: // MEMOIZE
			p.remember(p.remembered, last)
		default:
			if last = p.token(op); p.err == nil && !visit(last) {
				return nil
			}
		}
	}
	return p.err
}

// A pickleReader reads nothing more after its first error.
type pickleReader struct {
	*bufio.Reader
	err        error
	memo       map[uint64]string
	remembered uint64
}

func (p *pickleReader) token(op byte) token {
	switch op {
	case '(':
		return token{kind: tokenMark}
	case 'N':
		return token{kind: tokenNone}
	case 'Q':
		return token{kind: tokenPersistentID}
	case 'K':
		return token{kind: tokenNumber, number: int64(p.integer(1))}
	case 'M':
		return token{kind: tokenNumber, number: int64(p.integer(2))}
	case 'J':
		return token{kind: tokenNumber, number: int64(int32(p.integer(4)))}
	case 0x8a: // LONG1
		n := p.integer(1)
		if n >= 1 && n <= 8 {
			unused := 64 - 8*n
			return token{kind: tokenNumber, number: int64(p.integer(int(n))<<unused) >> unused}
		}
		p.skip(n)
	case 0x8c, 'U':
		return p.text(p.integer(1))
	case 'X', 'T':
		return p.text(p.integer(4))
	case 'h':
		return p.recall(p.integer(1))
	case 'j':
		return p.recall(p.integer(4))
	case 'C':
		p.skip(p.integer(1))
	case 'B', 0x8b:
		p.skip(p.integer(4))
	case 0x8d, 0x8e, 0x96:
		p.skip(p.integer(8))
	case 0x82, 0x83, 0x84: // EXT1, EXT2, EXT4
		p.skip(1 << (op - 0x82))
	case 'G':
		p.skip(8)
	default:
		switch {
		case strings.IndexByte(opsTwoLine, op) >= 0:
			p.skipLine()
			p.skipLine()
		case strings.IndexByte(opsLine, op) >= 0:
			p.skipLine()
		case strings.IndexByte(opsBare, op) < 0:
			p.err = errNotPickle
		}
	}
	return token{}
}

func (p *pickleReader) take(n int) (data []byte) {
	if p.err == nil {
		data, p.err = p.Peek(n)
		p.skip(uint64(n))
	}
	return data
}

func (p *pickleReader) integer(size int) uint64 {
	var padded [8]byte
	copy(padded[:], p.take(size))
	return binary.LittleEndian.Uint64(padded[:])
}

func (p *pickleReader) text(size uint64) token {
	if size > maxToken {
		p.skip(size)
		return token{}
	}
	return token{kind: tokenText, text: string(p.take(int(size)))}
}

func (p *pickleReader) skip(n uint64) {
	if p.err == nil {
		_, p.err = p.Discard(int(min(n, math.MaxInt)))
	}
}

func (p *pickleReader) skipLine() {
	for p.err == nil && p.integer(1) != '\n' {
	}
}

func (p *pickleReader) remember(index uint64, t token) {
	p.remembered++
	if t.kind == tokenText {
		p.memo[index] = t.text
	}
}

func (p *pickleReader) recall(index uint64) token {
	if text, ok := p.memo[index]; ok {
		return token{kind: tokenText, text: text}
	}
	return token{}
}

// numberAfter returns a visitor that stores the first number that directly follows the string key.
func numberAfter(key string, into *int64) func(token) bool {
	var previous token
	return func(t token) bool {
		if previous.text == key && t.kind == tokenNumber {
			*into = t.number
			return false
		}
		previous = t
		return true
	}
}
