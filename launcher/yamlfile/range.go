package yamlfile

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// lowerEnd lets a number with the tag range be written as 2-4, which fills it with 2. It returns any other text as it is.
func lowerEnd(text string, tag reflect.StructTag) (string, error) {
	lower, upper, _ := strings.Cut(text, "-")
	least, lowerErr := strconv.Atoi(strings.TrimSpace(lower))
	most, upperErr := strconv.Atoi(strings.TrimSpace(upper))
	if _, isRange := tag.Lookup("range"); !isRange || lowerErr != nil || upperErr != nil {
		return text, nil
	}
	if most < least {
		return "", fmt.Errorf("cannot be %s, since a range starts with its lower end; write %d-%d", shorten(text), most, least)
	}
	return lower, nil
}
