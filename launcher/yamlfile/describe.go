package yamlfile

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Schema returns a JSON Schema (draft 7) for documents that fill a T. It knows keys and types, and not
// the rules between keys. A placeholder may stand for any scalar.
func Schema[T any](title string) map[string]any {
	schema := schemaOf(reflect.TypeFor[T](), "")
	schema["$schema"] = "http://json-schema.org/draft-07/schema#"
	schema["title"] = title
	schema["type"] = "object"
	schema["patternProperties"] = map[string]any{"^x-": true}
	return schema
}

func schemaOf(t reflect.Type, tag reflect.StructTag) map[string]any {
	type object = map[string]any
	const placeholder = `\{\{`
	t = elem(t)
	switch forms, choices := tagged(t, "form"), listed(tag, "enum"); {
	case len(forms) > 0:
		var schemas []any
		for _, form := range forms {
			schemas = append(schemas, schemaOf(form.Type, form.Tag))
		}
		return object{"anyOf": schemas}
	case len(choices) > 0:
		values := []any{nil}
		for _, choice := range choices {
			values = append(values, choice)
			if number, err := strconv.Atoi(choice); err == nil {
				values = append(values, number)
			} else if choice == "off" {
				values = append(values, false) // what a YAML 1.1 editor makes of it
			}
		}
		return object{"anyOf": []any{object{"enum": values}, object{"type": "string", "pattern": placeholder}}}
	case mapValue(t) != nil:
		return object{"type": []any{"object", "null"}, "additionalProperties": schemaOf(mapValue(t), "")}
	case shape(t) == Mapping:
		properties := object{}
		for _, field := range tagged(t, "key") {
			property := schemaOf(field.Type, field.Tag)
			property["description"] = documentation(field.Tag)
			properties[field.Tag.Get("key")] = property
		}
		return object{"type": []any{"object", "null"}, "properties": properties, "additionalProperties": false}
	case shape(t) == List:
		return object{"type": []any{"array", "null"}, "items": schemaOf(t.Elem(), bounds(tag))}
	case t.Kind() == reflect.Int && !isText(t):
		least, most := limits(tag)
		digits := "^[0-9]+$|"
		if _, isRange := tag.Lookup("range"); isRange {
			digits = "^[0-9]+( *- *[0-9]+)?$|"
		}
		return object{"type": []any{"integer", "string", "null"}, "minimum": least, "maximum": most, "pattern": digits + placeholder}
	case t.Kind() == reflect.Bool:
		return object{"type": []any{"boolean", "string", "null"}, "pattern": "^(true|false|yes|no|on|off)$|" + placeholder}
	}
	return object{"type": []any{"string", "number", "boolean", "null"}}
}

func documentation(tag reflect.StructTag) string {
	if text := tag.Get("default"); text != "" {
		return fmt.Sprintf("%s Default: `%s`.", tag.Get("doc"), text)
	}
	return tag.Get("doc")
}

// Reference returns a Markdown table of the keys that T declares, and of those below them. It does not
// go below the keys named in closed.
func Reference[T any](closed ...string) string {
	var table strings.Builder
	table.WriteString("| Key | Value | Meaning |\n|---|---|---|\n")
	var walk func(t reflect.Type, path string)
	walk = func(t reflect.Type, path string) {
		for _, form := range tagged(t, "form") {
			walk(form.Type, path)
		}
		if value := mapValue(t); value != nil {
			walk(value, path+".NAME")
		} else if t.Kind() == reflect.Slice {
			walk(t.Elem(), path+"[]")
		}
		for _, field := range tagged(t, "key") {
			key, value := join(path, field.Tag.Get("key")), describe(field.Type, field.Tag)
			if choices := listed(field.Tag, "enum"); len(choices) > 0 {
				value = "`" + strings.Join(choices, "`, `") + "`"
			}
			fmt.Fprintf(&table, "| `%s` | %s | %s |\n", key, value, strings.ReplaceAll(documentation(field.Tag), "|", `\|`))
			if !slices.Contains(closed, key) {
				walk(field.Type, key)
			}
		}
	}
	walk(reflect.TypeFor[T](), "")
	return table.String()
}
