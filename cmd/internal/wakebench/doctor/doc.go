// Package doctor says what this machine supports, what the library picks on
// it, why, and how to change that. It needs Linux.
//
// Every answer comes from a real trial. A program that uses the package calls
// [RunIfTrial] first thing in main.
package doctor
