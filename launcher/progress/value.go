package progress

import (
	"bytes"
	"math"
	"strconv"
)

// Value is a metric's value. JSON has no numbers for NaN and the infinities, so there they are strings.
type Value float64

// Finite reports whether v is neither NaN nor infinite.
func (v Value) Finite() bool { return !math.IsNaN(float64(v)) && !math.IsInf(float64(v), 0) }

// OrNil returns v if it is finite.
func (v Value) OrNil() *float64 {
	if !v.Finite() {
		return nil
	}
	return new(float64(v))
}

// String gives v to five digits, for people.
func (v Value) String() string { return strconv.FormatFloat(float64(v), 'g', 5, 64) }

// MarshalJSON implements [json.Marshaler].
func (v Value) MarshalJSON() ([]byte, error) {
	text := strconv.AppendFloat(nil, float64(v), 'g', -1, 64)
	if !v.Finite() {
		return strconv.AppendQuote(nil, string(text)), nil
	}
	return text, nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (v *Value) UnmarshalJSON(text []byte) error {
	value, err := strconv.ParseFloat(string(bytes.Trim(text, `"`)), 64)
	*v = Value(value)
	return err
}
