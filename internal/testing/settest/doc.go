// Package settest runs a protocol's tests on every kind of set, and has the
// means to steer them: waiting for sleepers, stopping a party, damaging a region.
package settest
