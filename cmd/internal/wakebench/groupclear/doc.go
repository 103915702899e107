// Package groupclear is the workload in which each client takes a snapshot,
// gets a transaction ID and commits, as SELECT txid_current() does. Clients
// lead their own groups; the leader's process only holds the lock, if asked,
// and keeps count. It needs Linux.
package groupclear
