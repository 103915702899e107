package park

import "slices"

// sortByOrder sorts keys by their high halves, which are places in a batch and
// so small. A radix sort is much the quicker there.
// It returns the sorted keys and the scratch space, which may have swapped.
func sortByOrder(keys, scratch []uint64) (sorted, spare []uint64) {
	const few = 48
	if len(keys) < few {
		slices.Sort(keys)
		return keys, scratch
	}
	scratch = slices.Grow(scratch[:0], len(keys))[:len(keys)]
	for shift, largest := 32, slices.Max(keys); largest>>shift != 0; shift += 8 {
		var starts [256]uint32
		for _, key := range keys {
			starts[uint8(key>>shift)]++
		}
		var total uint32
		for digit, count := range starts {
			starts[digit], total = total, total+count
		}
		for _, key := range keys {
			start := &starts[uint8(key>>shift)]
			scratch[*start] = key
			*start++
		}
		keys, scratch = scratch, keys
	}
	return keys, scratch
}
