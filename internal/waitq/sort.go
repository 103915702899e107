package waitq

// This file sorts a crowd of waiters by their places in line. Places are small
// numbers, for which this is much the quicker way.

import "slices"

// Sort orders keys by their bits from low up. Given keys that differ only below that, it
// may put them either way round. It may grow keys for scratch space, so use what it returns.
func Sort[K ~uint64](keys []K, low int) []K {
	const few = 48
	if len(keys) < few {
		slices.Sort(keys)
		return keys
	}
	keys = slices.Grow(keys, len(keys))
	sortMany(keys, keys[len(keys):2*len(keys)], low)
	return keys
}

// sortMany has a large frame, which would grow the stack of every goroutine that sorted a few.
//
//go:noinline
func sortMany[K ~uint64](keys, scratch []K, low int) {
	from, to := keys, scratch
	for shift, largest := low, slices.Max(keys); largest>>shift != 0; shift += 8 {
		var starts [256]uint32
		for _, key := range from {
			starts[uint8(key>>shift)]++
		}
		var total uint32
		for digit, count := range &starts {
			starts[digit], total = total, total+count
		}
		for _, key := range from {
			start := &starts[uint8(key>>shift)]
			to[*start] = key
			*start++
		}
		from, to = to, from
	}
	copy(keys, from)
}
