package table

import (
	"fmt"
	"reflect"
	"strings"
)

// Shape describes a Plain type so that two builds agree on the text exactly if they
// agree on what its bytes mean. The names of fields count, and those of types do not.
func Shape(t reflect.Type) string {
	switch {
	case t.PkgPath() == "sync/atomic": // its fields are the standard library's business
		return t.String()
	case t.Kind() == reflect.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), Shape(t.Elem()))
	case t.Kind() == reflect.Struct:
		var fields []string
		for field := range t.Fields() {
			if field.Name != "_" && field.Type.Size() != 0 {
				fields = append(fields, fmt.Sprintf("%s %s at %d", field.Name, Shape(field.Type), field.Offset))
			}
		}
		return fmt.Sprintf("{%s} in %d bytes", strings.Join(fields, "; "), t.Size())
	}
	return t.Kind().String()
}
