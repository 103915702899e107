// Package project tests the module as a whole: what its packages import, where
// they compile, that it installs as docs/install.md says, and that it takes over
// a release's segments.
//
// The tests that compile much run only when WAKEUP_TEST_INSTALL is set.
package project
