//go:build linux

package wakebench

import (
	"errors"
	"slices"
	"testing"
)

func TestBlameIgnoresTheOrderOfArrival(t *testing.T) {
	leader, one, two := new(process), new(process), new(process)
	complaint := func(from *process, at int64, text string) event {
		return event{from: from, reply: reply{Error: text, FailedAt: at}, err: errors.New(text)}
	}
	death := event{from: two, reply: reply{Step: stepExit}, err: errors.New("died")}
	for want, failures := range map[string][]event{
		"wrong receipt\nclient is gone": {complaint(one, 1, "wrong receipt"), complaint(leader, 2, "client is gone"), complaint(two, 3, "no leader")},
		"disk is full":                  {complaint(leader, 1, "disk is full"), complaint(one, 2, "no leader")},
		"died":                          {complaint(leader, 1, "client is gone"), death},
	} {
		for range 2 {
			if got := blame(failures, leader).Error(); got != want {
				t.Errorf("blamed %q, want %q", got, want)
			}
			slices.Reverse(failures)
		}
	}
}
