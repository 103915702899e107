// Package doctor says what this machine supports, what the library picks on
// it, why, and how to change that. It needs Linux.
package doctor
