// Package project tests the module as a whole: what its packages import, where
// they compile, and that it installs as docs/install.md says.
//
// The tests that compile much run only when WAKEUP_TEST_INSTALL is set.
package project
