package result

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

// respellWholeNumbers writes 16.0 and 1e3 as 16 and 1000, since tools that hold every
// number as a float save counts so. Lines keep their numbers. The data must be well formed.
func respellWholeNumbers(data []byte) []byte {
	var out []byte
	copied := 0
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	for {
		token, err := dec.Token()
		if err != nil {
			return append(out, data[copied:]...)
		}
		number, _ := token.(json.Number)
		if !strings.ContainsAny(number.String(), ".eE") {
			continue
		}
		if v, err := number.Float64(); err == nil && v == math.Trunc(v) && math.Abs(v) <= maxFigure {
			end := int(dec.InputOffset())
			out, copied = strconv.AppendInt(append(out, data[copied:end-len(number)]...), int64(v), 10), end
		}
	}
}
