package park

import (
	"testing"

	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/stall"
)

func TestLoneWaitersStallIsLongOnlyInACrowdOfProcesses(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	seg, err := segment.CreateAnonymous(SetSize(1))
	check(err)
	defer seg.Close()
	set, err := OpenShared(seg, "set", 1, nil)
	check(err)
	file, err := seg.File()
	check(err)
	defer file.Close()
	for attached := 1; attached <= fewProcesses; attached++ {
		if set.stallLimit() != stall.Short {
			t.Fatal("it is long among", attached)
		}
		other, err := segment.Inherit(file)
		check(err)
		defer other.Close()
	}
	if set.stallLimit() != stall.Long {
		t.Error("it is short in a crowd")
	}
}
