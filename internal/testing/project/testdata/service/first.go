//go:build layout1

package main

import (
	"os"

	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// laterSize is room for a later build that gives no size.
var laterSize = map[string]int{"Create": 12 << 20}[os.Args[1]]

func useLater(*shm.Segment, *sema.Set, byte, func() error) {}
