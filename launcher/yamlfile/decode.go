package yamlfile

import (
	"cmp"
	"encoding"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Decode fills a T from a tree, and reports what does not fit. A value that is absent, null or faulty
// gets its default. Messages call the tree by path, which may be empty.
func Decode[T any](n *Node, path string, report *Report) T {
	var value T
	d := decoder{report: report}
	d.decode(n, reflect.ValueOf(&value).Elem(), path, "")
	return value
}

type decoder struct {
	report *Report
	outer  []reflect.Type // the structs around the current value
}

func (d *decoder) decode(n *Node, v reflect.Value, path string, tag reflect.StructTag) {
	t := v.Type()
	if text := tag.Get("default"); text != "" {
		if err := setScalar(v, text, tag); err != nil {
			panic(fmt.Sprintf("the default of %s %v", path, err))
		}
	}
	if n.Get() == nil {
		if t.Kind() == reflect.Struct {
			d.fields(&Node{}, v, path)
		}
		return
	}
	if t.Kind() == reflect.Pointer {
		v.Set(reflect.New(t.Elem()))
		d.decode(n, v.Elem(), path, tag)
		return
	}
	forms := tagged(t, "form")
	if i := slices.IndexFunc(forms, func(f reflect.StructField) bool { return shape(f.Type) == n.Kind }); i >= 0 {
		d.decode(n, v.FieldByIndex(forms[i].Index), path, forms[i].Tag)
		return
	}
	switch {
	case len(forms) > 0 || shape(t) != n.Kind:
		d.misshapen(n, t, path, tag)
	case n.Kind == Scalar:
		if err := setScalar(v, n.Text, tag); err != nil && !n.Unknown {
			d.report.Errorf(n.Position, "%s %v", path, err)
		}
	case n.Kind == List:
		v.Set(reflect.MakeSlice(t, len(n.Items), len(n.Items)))
		for i, item := range n.Items {
			if item.Kind == Null {
				d.report.Errorf(item.Position, `an item of %s is empty; remove it, or write "" for empty text`, path)
			}
			d.decode(item, v.Index(i), path+"["+strconv.Itoa(i)+"]", bounds(tag))
		}
	case t.Kind() == reflect.Struct:
		d.fields(n, v, path)
	default:
		for _, entry := range n.Entries {
			if entry.Value.Kind != Null {
				pair := reflect.New(t.Elem()).Elem()
				pair.FieldByName("Key").SetString(entry.Key)
				pair.FieldByName("At").Set(reflect.ValueOf(entry.At))
				d.decode(entry.Value, pair.FieldByName("Value"), join(path, entry.Key), "")
				v.Set(reflect.Append(v, pair))
			}
		}
	}
}

// bounds returns the part of a list's tag that applies to its items.
func bounds(tag reflect.StructTag) reflect.StructTag {
	if tag.Get("min") == "" && tag.Get("max") == "" {
		return ""
	}
	return reflect.StructTag(`min:"` + tag.Get("min") + `" max:"` + tag.Get("max") + `"`)
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func (d *decoder) fields(n *Node, v reflect.Value, path string) {
	names := keyNames(v.Type())
	for _, entry := range n.Entries {
		if !slices.Contains(names, entry.Key) && !d.report.overflow {
			under := ""
			if path != "" {
				under = " under " + path
			}
			d.report.Errorf(entry.At, "unknown key %q%s; %s", entry.Key, under, d.advise(entry.Key, v.Type()))
		}
	}
	d.outer = append(d.outer, v.Type())
	for i, field := range tagged(v.Type(), "key") {
		if value := n.Get(names[i]); value != nil || field.Type.Kind() == reflect.Struct || strings.Contains(string(field.Tag), "default:") {
			d.decode(value, v.FieldByIndex(field.Index), join(path, names[i]), field.Tag)
		}
	}
	d.outer = d.outer[:len(d.outer)-1]
}

// advise says what to do about a key that t does not declare.
func (d *decoder) advise(key string, t reflect.Type) string {
	if name := meant(key, t); name != "" {
		return fmt.Sprintf("did you mean %q?", name)
	}
	for _, field := range tagged(t, "key") {
		if name := meant(key, field.Type); name != "" {
			return fmt.Sprintf("did you mean %q, indented under %q?", name, field.Tag.Get("key"))
		}
	}
	if name := Closest(key, keyNames(t)); name != "" {
		return fmt.Sprintf("did you mean %q?", name)
	}
	if len(d.outer) > 0 && slices.Contains(keyNames(d.outer[len(d.outer)-1]), key) {
		return "it belongs one level further out, so indent it less"
	}
	return "the keys here are " + strings.Join(keyNames(t), ", ")
}

// meant returns t's key of which key is another spelling or a known other name, or "".
func meant(key string, t reflect.Type) string {
	for _, field := range tagged(t, "key") {
		name := field.Tag.Get("key")
		if slices.ContainsFunc(append(listed(field.Tag, "aka"), name), func(other string) bool { return bare(other) == bare(key) }) {
			return name
		}
	}
	return ""
}

func (d *decoder) misshapen(n *Node, t reflect.Type, path string, tag reflect.StructTag) {
	if n.Unknown {
		return
	}
	found := map[Kind]string{Scalar: strconv.Quote(shorten(n.Text)), List: "a list", Mapping: "a map"}[n.Kind]
	fix := `write "key: value" lines, with a space after each colon`
	switch {
	case n.Kind == Mapping && (shape(t) == Scalar || len(tagged(t, "form")) > 0):
		fix = `put text that has ": " or braces in quotes`
	case tag.Get("type") == "bash":
		fix = `write "|" after the key, and the commands below it with no "- "`
	case shape(t) == Scalar:
		fix = "give one value, in quotes if it has brackets"
	case shape(t) == List && n.Kind == Mapping:
		fix = `start each item with "- "`
	case shape(t) == List || len(tagged(t, "form")) > 0:
		fix = "write a list as [a, b]"
	}
	wanted := describe(t, tag)
	if !strings.HasPrefix(wanted, "text") && !strings.HasPrefix(wanted, "bash") {
		wanted = "a " + wanted
	}
	d.report.Errorf(n.Position, "%s must be %s, not %s; %s", cmp.Or(path, "the file"), wanted, found, fix)
}

func shorten(text string) string {
	if runes := []rune(text); len(runes) > 60 {
		return string(runes[:57]) + "..."
	}
	return text
}

// setScalar sets v from text, or leaves it alone and returns an error that reads well after a key's name.
func setScalar(v reflect.Value, text string, tag reflect.StructTag) error {
	if choices := listed(tag, "enum"); len(choices) > 0 && !slices.Contains(choices, text) {
		if near := Closest(text, choices); near != "" && len(choices) > 1 {
			return fmt.Errorf("cannot be %q; did you mean %q?", text, near)
		}
		last := len(choices) - 1
		return fmt.Errorf("cannot be %q; use %s", text, strings.TrimPrefix(strings.Join(choices[:last], ", ")+" or "+choices[last], " or "))
	}
	switch t := v.Type(); {
	case isText(t):
		return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
	case isDuration(t) && slices.Contains(listed(tag, "or"), text):
		v.SetInt(0) // the caller reads the word from the tree
	case isDuration(t):
		duration, err := ParseDuration(text)
		if words := listed(tag, "or"); err != nil && len(words) > 0 {
			return fmt.Errorf("%w, or write %s", err, strings.Join(words, " or "))
		} else if err != nil {
			return err
		}
		v.SetInt(int64(duration))
	case t.Kind() == reflect.Int:
		least, most := limits(tag)
		text, err := lowerEnd(text, tag)
		if err != nil {
			return err
		}
		number, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("must be a whole number, not %q; write digits alone", shorten(text))
		} else if number < least || number > most {
			return fmt.Errorf("cannot be %d; use a number from %d to %d", number, least, most)
		}
		v.SetInt(int64(number))
	case t.Kind() == reflect.Bool:
		word := strings.ToLower(text)
		yes := word == "true" || word == "yes" || word == "on"
		if !yes && word != "false" && word != "no" && word != "off" {
			return fmt.Errorf("cannot be %q; use true or false", shorten(text))
		}
		v.SetBool(yes)
	default:
		v.SetString(text)
	}
	return nil
}

func limits(tag reflect.StructTag) (least, most int) {
	least, _ = strconv.Atoi(tag.Get("min"))
	most, _ = strconv.Atoi(tag.Get("max"))
	return least, cmp.Or(most, math.MaxInt32)
}
