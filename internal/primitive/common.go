package primitive

import (
	"runtime"
	"sync"
	"weak"
)

// Common has what all of a process's handles on one primitive must share, and a segment
// cannot hold. A value lasts for as long as a handle keeps it. The zero Common is empty.
type Common[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]weak.Pointer[V]
}

// Get returns key's value. If no handle has one, that is fresh.
func (c *Common[K, V]) Get(key K, fresh *V) *V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if value := c.values[key].Value(); value != nil {
		return value
	}
	if c.values == nil {
		c.values = make(map[K]weak.Pointer[V])
	}
	c.values[key] = weak.Make(fresh)
	runtime.AddCleanup(fresh, c.drop, key)
	return fresh
}

func (c *Common[K, V]) drop(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values[key].Value() == nil { // or a later handle has made a new one
		delete(c.values, key)
	}
}
