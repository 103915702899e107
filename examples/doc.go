// Package examples holds no code. Its directories are small programs on the
// public API; README.md beside this file describes them.
package examples
